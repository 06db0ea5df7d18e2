#include "worker/base_template.h"

#include <string.h>
#include <sys/wait.h>

#include "lib/base/cleanup.h"
#include "lib/base/embed.h"
#include "lib/base/fd.h"
#include "state/objects.h"

#define CHUNK_BYTES MIB

EMBED_TEXT(base_supplier_script, "worker/base_supplier.sh");
EMBED_TEXT(base_template_script, "worker/base_template.sh");

struct base_supplier {
    GPid pid;
    int to_child, from_child;
    struct digest_hex stored; /* the layer that it gave, once the store has it */
};

/* Packages' install scripts run in this environment, so it holds none of our credentials. */
static GStrv scrubbed_environment(void)
{
    GStrv environment = g_get_environ();
    g_auto(GStrv) names = g_listenv();
    for (char **name = names; *name; name++) {
        if (g_str_has_prefix(*name, "MAYFLY_")) {
            environment = g_environ_unsetenv(environment, *name);
        }
    }
    return environment;
}

struct base_supplier *base_supplier_start(const struct worker_settings *settings, struct error *err)
{
    g_autofree char *fallback = g_build_filename(settings->data, "base.tar.zst", NULL);
    const char *argv[] = {"/bin/sh",
                          "-c",
                          base_supplier_script,
                          "base_supplier.sh",
                          base_template_script,
                          settings->base_tar ?: fallback,
                          NULL};
    g_auto(GStrv) environment = scrubbed_environment();
    g_autofree struct base_supplier *supplier = g_new0(struct base_supplier, 1);
    g_autoptr(GError) cause = NULL;
    if (!g_spawn_async_with_pipes(
            NULL, (char **)argv, environment, G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_CLOEXEC_PIPES,
            NULL, NULL, &supplier->pid, &supplier->to_child, &supplier->from_child, NULL, &cause)) {
        error_record(err, ERROR_SYSTEM, "%s", cause->message);
        return NULL;
    }
    return g_steal_pointer(&supplier);
}

void base_supplier_free(struct base_supplier *supplier)
{
    if (supplier) {
        close(supplier->to_child);
        close(supplier->from_child);
        waitpid(supplier->pid, NULL, 0);
        g_free(supplier);
    }
}

static bool store_layer(struct blob_store *store, int fd, const char *digest, struct error *err)
{
    g_autofree char *key = layer_key(digest);
    CLEANUP(blob_writer_drop) struct blob_writer *writer = blob_writer_new(store, key, err);
    CLEANUP(hasher_drop) struct hasher *hasher = hasher_new();
    g_autofree void *buffer = g_malloc(CHUNK_BYTES);
    for (size_t got = CHUNK_BYTES; got == CHUNK_BYTES;) {
        if (!writer || !fd_read_full(fd, buffer, CHUNK_BYTES, &got, err) ||
            !blob_writer_write(writer, buffer, got, err)) {
            return false;
        }
        hasher_add(hasher, buffer, got);
    }
    if (!g_str_equal(digest_to_hex(hasher_finish(hasher)).text, digest)) {
        return error_set(err, ERROR_SYSTEM, "its archive changed while it was read");
    }
    return blob_writer_commit(writer, err);
}

static bool supply(struct blob_store *store, struct base_supplier *supplier,
                   struct digest_hex *digest, struct error *err)
{
    size_t got = 0;
    if (!fd_write_all(supplier->to_child, "\n", 1, err) ||
        !fd_read_full(supplier->from_child, digest->text, DIGEST_HEX_LENGTH, &got, err)) {
        return false;
    }
    if (got < DIGEST_HEX_LENGTH) {
        return error_set(err, ERROR_SYSTEM, "it could not be made; the cause is above");
    }
    if (!store_layer(store, supplier->from_child, digest->text, err)) {
        return false;
    }
    supplier->stored = *digest;
    return true;
}

bool base_template_find(struct blob_store *store, struct base_supplier *supplier,
                        struct digest_hex *digest, struct error *err)
{
    *digest = (struct digest_hex){0};
    if (!supplier) {
        memset(digest->text, '0', DIGEST_HEX_LENGTH);
        return true;
    }
    g_autofree char *key = template_key("base");
    g_autoptr(GBytes) stored = blob_get(store, key, DIGEST_HEX_LENGTH, err);
    if (stored && g_bytes_get_size(stored) == DIGEST_HEX_LENGTH) {
        memcpy(digest->text, g_bytes_get_data(stored, NULL), DIGEST_HEX_LENGTH);
        return true;
    }
    if (!stored && err->kind != ERROR_NOT_FOUND) {
        return false;
    }
    /* The supplier speaks once, so this is no outage to wait out. */
    *digest = supplier->stored;
    return *digest->text || supply(store, supplier, digest, err) ||
           error_set(err, ERROR_SYSTEM, "the base template: %s", err->message);
}

bool base_template_publish(struct blob_store *store, const struct base_supplier *supplier,
                           struct error *err)
{
    g_autofree char *key = template_key("base");
    return !supplier || !*supplier->stored.text ||
           blob_put(store, key, supplier->stored.text, DIGEST_HEX_LENGTH, err);
}
