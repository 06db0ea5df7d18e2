/* Templates from tar files, and from images, which skopeo reads. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/input_file.h"
#include "cli/member.h"
#include "cli/template_client.h"
#include "lib/base/cleanup.h"
#include "lib/digest/digest.h"
#include "lib/tar/layer.h"

#define IMAGE_DOCUMENT_MAX_BYTES (8 * MIB)

/* Checks a layer and compresses it, before any worker meets it. */
static json_t *upload_layer(struct api *api, const char *path, const char *label, struct error *err)
{
    AUTO_CLOSE int from = open(path, O_RDONLY | O_CLOEXEC);
    if (from < 0) {
        error_record_errno(err, "open %s", path);
        return NULL;
    }
    AUTO_CLOSE int packed = template_scratch_file(err);
    if (packed < 0 || !layer_rewrite(byte_source_of(&from), byte_sink_of(&packed), LAYER_REPACK,
                                     LAYER_MAX_BYTES, &(int64_t){0}, err)) {
        error_record_context(err, "%s", label);
        return NULL;
    }
    return template_upload(api, packed, label, err);
}

/* Returns what it printed, to be freed. */
static char *run_skopeo(const char *const *argv, struct error *err)
{
    g_autofree char *output = NULL;
    g_autofree char *errors = NULL;
    g_autoptr(GError) cause = NULL;
    int status;
    if (!g_spawn_sync(NULL, (char **)argv, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, &output, &errors,
                      &status, &cause)) {
        error_record(err, ERROR_SYSTEM, "images are read with skopeo; install it: %s",
                     cause->message);
        return NULL;
    }
    if (status != 0) {
        const char *message = strstr(errors, "fatal msg=");
        error_record(
            err, ERROR_INVALID, "skopeo: %s",
            g_strstrip(message ? errors + (message - errors) + strlen("fatal msg=") : errors));
        return NULL;
    }
    return g_steal_pointer(&output);
}

static void remove_folder(char **folder)
{
    g_autoptr(GDir) members = *folder ? g_dir_open(*folder, 0, NULL) : NULL;
    for (const char *name; members && (name = g_dir_read_name(members));) {
        g_autofree char *path = g_build_filename(*folder, name, NULL);
        unlink(path);
    }
    if (members) {
        rmdir(*folder);
    }
    g_free(*folder);
}

/* Where skopeo has put what this descriptor describes. */
static char *path_of(const char *folder, const json_t *descriptor, struct error *err)
{
    const char *digest = member_text(descriptor, "digest");
    return text_rule_check(&blob_rule, digest, strlen(digest), err)
               ? g_build_filename(folder, digest_in(digest), NULL)
               : NULL;
}

static json_t *read_document(const char *path, struct error *err)
{
    g_autoptr(GString) text = g_string_new("");
    return input_file_read(path, IMAGE_DOCUMENT_MAX_BYTES, text, err)
               ? document_from_json(text->str, text->len, err)
               : NULL;
}

/* An image that names no user runs as root, and its files may be where only root can reach. */
static json_t *order_from(const json_t *settings, const char *digest)
{
    json_t *env = json_object();
    const json_t *list = json_object_get(settings, "Env");
    for (size_t i = 0; i < json_array_size(list); i++) {
        g_auto(GStrv) pair = g_strsplit(json_string_value(json_array_get(list, i)) ?: "", "=", 2);
        if (pair[0] && pair[1] && *pair[0]) {
            json_object_set_new(env, pair[0], json_string(pair[1]));
        }
    }
    const char *user = member_text(settings, "User");
    g_autofree char *workdir = g_canonicalize_filename(member_text(settings, "WorkingDir"), "/");
    return json_pack("{so ss ss ss s[]}", "env", env, "user", *user ? user : "root", "workdir",
                     workdir, "step", digest_in(digest), "layers");
}

static json_t *import_copy(struct api *api, const char *folder, struct error *err)
{
    g_autofree char *manifest_path = g_build_filename(folder, "manifest.json", NULL);
    json_auto_t *manifest = read_document(manifest_path, err);
    const json_t *descriptor = json_object_get(manifest, "config");
    g_autofree char *config_path = manifest ? path_of(folder, descriptor, err) : NULL;
    json_auto_t *config = config_path ? read_document(config_path, err) : NULL;
    if (!config) {
        error_record_context(err, "the image's manifest");
        return NULL;
    }
    const json_t *layers = json_object_get(manifest, "layers");
    size_t count = json_array_size(layers);
    if (count > TEMPLATE_MAX_LAYERS) {
        error_record(err, ERROR_TOO_LARGE, "the image has %zu layers, and a template %d at most",
                     count, TEMPLATE_MAX_LAYERS);
        return NULL;
    }
    json_auto_t *order =
        order_from(json_object_get(config, "config"), member_text(descriptor, "digest"));
    for (size_t i = 0; i < count; i++) {
        g_autofree char *label = g_strdup_printf("layer %zu of %zu", i + 1, count);
        g_autofree char *path = path_of(folder, json_array_get(layers, i), err);
        json_t *blob = path ? upload_layer(api, path, label, err) : NULL;
        if (!blob) {
            return NULL;
        }
        json_array_append_new(json_object_get(order, "layers"), blob);
        unlink(path);
    }
    return template_make(api, order, err);
}

/* An image is known by the digest of its configuration, which holds those of its layers. */
static bool find_image(struct api *api, const char *image, bool is_insecure, json_t **found,
                       struct error *err)
{
    g_autofree char *config = run_skopeo(
        (const char *[]){"skopeo", "inspect", "--config", "--raw",
                         is_insecure ? "--tls-verify=false" : "--tls-verify=true", image, NULL},
        err);
    return config && template_find_step(api, digest_to_hex(digest_of(config, strlen(config))).text,
                                        found, err);
}

static json_t *import_image(struct api *api, const char *image, struct import_options options,
                            struct error *err)
{
    json_t *found = NULL;
    if (g_str_has_prefix(image, "docker://") && !options.no_cache &&
        (!find_image(api, image, options.insecure_registry, &found, err) || found)) {
        return found;
    }
    g_autoptr(GError) cause = NULL;
    CLEANUP(remove_folder) char *folder = g_dir_make_tmp("mayfly-XXXXXX", &cause);
    if (!folder) {
        error_record(err, ERROR_SYSTEM, "%s", cause->message);
        return NULL;
    }
    g_autofree char *target = g_strconcat("dir:", folder, NULL);
    g_autofree char *output =
        run_skopeo((const char *[]){"skopeo", "copy", "--quiet",
                                    options.insecure_registry ? "--src-tls-verify=false"
                                                              : "--src-tls-verify=true",
                                    image, target, NULL},
                   err);
    return output ? import_copy(api, folder, err) : NULL;
}

/* skopeo's word for this kind of archive, or NULL if it is a root filesystem or cannot be read. */
static const char *transport_of(const char *path)
{
    static const char *const root_folders[] = {"bin", "etc", "lib", "usr", NULL};
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    CLEANUP(tar_reader_drop) struct tar_reader *reader = tar_reader_new(byte_source_of(&fd));
    const char *transport = NULL;
    struct archive_entry *member;
    struct error err;
    while (tar_reader_next(reader, &member, &err) && member) {
        g_autofree char *name =
            tar_clean_name(archive_entry_pathname(member) ?: "", &err) ?: g_strdup("");
        name[strcspn(name, "/")] = '\0';
        if (g_strv_contains(root_folders, name)) {
            return NULL;
        }
        /* What `docker save` writes has both. */
        if (g_str_equal(name, "manifest.json")) {
            transport = "docker-archive:";
        } else if (g_str_equal(name, "oci-layout")) {
            transport = transport ?: "oci-archive:";
        }
    }
    return transport;
}

json_t *template_import(struct api *api, const char *source, struct import_options options,
                        struct error *err)
{
    if (g_regex_match_simple("^(docker://|(oci|oci-archive|docker-archive|docker-daemon):)", source,
                             0, 0)) {
        return import_image(api, source, options, err);
    }
    struct stat status;
    if (stat(source, &status) < 0) {
        error_record_errno(err, "%s (a registry's image is written docker://IMAGE)", source);
        return NULL;
    }
    /* A pipe can be read only once. */
    const char *transport = S_ISDIR(status.st_mode)   ? "oci:"
                            : S_ISREG(status.st_mode) ? transport_of(source)
                                                      : NULL;
    if (transport) {
        g_autofree char *image = g_strconcat(transport, source, NULL);
        return import_image(api, image, options, err);
    }
    json_t *blob = upload_layer(api, source, source, err);
    json_auto_t *order = blob ? json_pack("{s[o]}", "layers", blob) : NULL;
    return order ? template_make(api, order, err) : NULL;
}
