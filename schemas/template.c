#include "schemas/template.h"

#include <string.h>

#include "schemas/job.h"

static bool is_account(const char *text)
{
    return g_regex_match_simple("^[\\w.$-]+(:[\\w.$-]+)?\\z", text, 0, 0);
}

static bool is_absolute(const char *path)
{
    return *path == '/';
}

const struct text_rule account_rule = {128, .accepts = is_account,
                                       .shape = "USER or USER:GROUP, each a name or a number"};
const struct text_rule workdir_rule = {1024, .accepts = is_absolute, .pattern = "^/",
                                       .shape = "a path that starts with /"};
const struct text_rule script_rule = {.longest = 64 * KIB};
const struct text_rule step_rule = {128, "a-z0-9", "a-z0-9", .shape = "a step's key: a-z and 0-9"};

static const struct field layer_fields[] = {
    {FIELD(text, template_layer, blob), .rule = &blob_rule, .required = true,
     .help = "Its archive."},
    {FIELD(count, template_layer, size), .max = INT64_MAX, .help = "As it is stored, in bytes."},
    {FIELD_AS("base", flag, template_layer, is_base), .help = "It is the fleet's own."},
    {FIELD_AS("snapshot", flag, template_layer, is_snapshot),
     .help = "It was saved from a live sandbox."},
    {0},
};
static const struct table layer_table = {layer_fields, sizeof(struct template_layer), NULL};
static const struct field layer_item = {.type = &field_object, .table = &layer_table};
static const struct field blob_item = {.type = &field_text, .rule = &blob_rule};

static const struct field manifest_fields[] = {
    {FIELD(list, manifest, layers), .item = &layer_item, .max = TEMPLATE_MAX_LAYERS,
     .required = true, .help = "The lowest first."},
    {FIELD(map, manifest, env), .rule = &variable_rule, .item = &argument_field, .max = 4096},
    {FIELD(text, manifest, user), .rule = &account_rule},
    {FIELD(text, manifest, workdir), .rule = &workdir_rule},
    {FIELD(text, manifest, start), .rule = &script_rule},
    {FIELD(text, manifest, ready), .rule = &script_rule},
    {0},
};
const struct table manifest_table = {manifest_fields, sizeof(struct manifest), NULL};

static const struct field order_fields[] = {
    {FIELD(text, template_order, name), .rule = &entry_name_rule, .help = "A name to give it."},
    {FIELD(text, template_order, from), .rule = &template_rule,
     .help = "The template that it adds to."},
    {FIELD(list, template_order, layers), .item = &blob_item, .max = TEMPLATE_MAX_LAYERS,
     .help = "Blobs that are tar archives with OCI whiteouts, the lowest first."},
    {FIELD(map, template_order, env), .rule = &variable_rule, .item = &argument_field, .max = 4096,
     .help = "Variables of every job."},
    {FIELD(text, template_order, user), .rule = &account_rule, .help = "Whom jobs run as."},
    {FIELD(text, template_order, workdir), .rule = &workdir_rule,
     .help = "Where the steps of a build on it, and a live sandbox's commands, start."},
    {FIELD(text, template_order, start), .rule = &script_rule,
     .help = "A shell command that each live sandbox runs in the background."},
    {FIELD(text, template_order, ready), .rule = &script_rule,
     .help = "A shell command that succeeds once such a sandbox can be used."},
    {FIELD(text, template_order, step), .rule = &step_rule,
     .help = "A key by which a later build finds it, as step:KEY."},
    {0},
};

static bool check_order(const void *object, struct error *err)
{
    const struct template_order *order = object;
    if (g_strcmp0(order->name, BASE_TEMPLATE) == 0) {
        error_record(err, ERROR_INVALID,
                     "\"" BASE_TEMPLATE "\" is the fleet's own; choose another");
        return error_in_field(err, "name");
    }
    return true;
}

const struct table template_order_table = {order_fields, sizeof(struct template_order),
                                           check_order};

struct manifest *manifest_read(json_t *document, struct error *err)
{
    struct manifest *manifest = g_atomic_rc_box_new0(struct manifest);
    manifest->document = json_incref(document);
    if (!table_read(&manifest_table, document, TYPING_STRICT, manifest, err)) {
        manifest_drop(&manifest);
    }
    return manifest;
}

struct manifest *manifest_hold(struct manifest *manifest)
{
    return g_atomic_rc_box_acquire(manifest);
}

static void clear_manifest(void *manifest)
{
    json_decref(((struct manifest *)manifest)->document);
}

void manifest_drop(struct manifest **manifest)
{
    if (*manifest) {
        g_atomic_rc_box_release_full(g_steal_pointer(manifest), clear_manifest);
    }
}

struct manifest *manifest_of_base(const char *hex, int64_t size)
{
    json_auto_t *document = json_pack("{s[{ss+ sI sb}]}", "layers", "blob", DIGEST_PREFIX, hex,
                                      "size", (json_int_t)size, "base", true);
    return manifest_read(document, &(struct error){0});
}

struct template_layer manifest_layer(const struct manifest *manifest, size_t index)
{
    struct template_layer layer = {0};
    bool was_checked = table_read(&layer_table, json_array_get(manifest->layers, index),
                                  TYPING_STRICT, &layer, &(struct error){0});
    g_assert(was_checked);
    return layer;
}

json_t *manifest_write(const struct manifest *manifest)
{
    return table_write(&manifest_table, manifest, json_object());
}

GBytes *manifest_pack(const struct manifest *manifest)
{
    json_auto_t *document = manifest_write(manifest);
    char *text = json_dumps(document, JSON_COMPACT | JSON_SORT_KEYS);
    return g_bytes_new_take(text, strlen(text));
}

static const char *unless_empty(const char *text)
{
    return text && *text ? text : NULL;
}

struct manifest *manifest_derive(const struct manifest *parent, const struct template_order *order,
                                 const int64_t *sizes, struct error *err)
{
    parent = parent ?: &(struct manifest){0};
    json_auto_t *layers = json_deep_copy(parent->layers) ?: json_array();
    for (size_t i = 0; i < json_array_size(order->layers); i++) {
        json_array_append_new(layers, json_pack("{sO sI}", "blob", json_array_get(order->layers, i),
                                                "size", (json_int_t)sizes[i]));
    }
    json_auto_t *env = json_deep_copy(parent->env) ?: json_object();
    json_object_update(env, order->env);
    if (json_array_size(layers) == 0 || json_array_size(layers) > TEMPLATE_MAX_LAYERS) {
        error_record(err, ERROR_INVALID, "a template has 1 to %d layers, not %zu",
                     TEMPLATE_MAX_LAYERS, json_array_size(layers));
        return NULL;
    }
    json_auto_t *document = json_pack(
        "{sO sO* ss* ss* ss* ss*}", "layers", layers, "env", json_object_size(env) ? env : NULL,
        "user", order->user ?: parent->user, "workdir", order->workdir ?: parent->workdir, "start",
        unless_empty(order->start ?: parent->start), "ready",
        unless_empty(order->ready ?: parent->ready));
    if (json_dumpb(document, NULL, 0, JSON_COMPACT) > TEMPLATE_MAX_BYTES) {
        error_record(err, ERROR_TOO_LARGE, "the template's variables are larger than %s",
                     units_format_size(TEMPLATE_MAX_BYTES).text);
        return NULL;
    }
    return manifest_read(document, err);
}

struct manifest *manifest_add_snapshot(const struct manifest *parent, const char *blob,
                                       int64_t size, struct error *err)
{
    json_auto_t *layers = json_pack("[s]", blob);
    struct manifest *manifest =
        manifest_derive(parent, &(struct template_order){.layers = layers}, &size, err);
    if (manifest) {
        json_t *top = json_array_get(manifest->layers, json_array_size(manifest->layers) - 1);
        json_object_set_new(top, "snapshot", json_true());
    }
    return manifest;
}

const char *digest_in(const char *text)
{
    return g_str_has_prefix(text, DIGEST_PREFIX) ? text + strlen(DIGEST_PREFIX) : NULL;
}
