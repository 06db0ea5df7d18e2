#include "state/secrets.h"

#include <string.h>

#include "lib/base/array.h"
#include "lib/base/clock.h"
#include "lib/digest/cipher.h"
#include "state/catalog_parts.h"

static struct digest key_from(const char *setting)
{
    static const char purpose[] = "mayfly secrets";
    return digest_hmac(setting, strlen(setting), purpose, strlen(purpose));
}

/* So that whoever can write to Redis cannot hand one project's secret to another. */
static char *label_of(struct catalog_name name)
{
    return g_strjoin("/", name.project, name.name, NULL);
}

json_t *secret_seal(const struct settings *settings, struct catalog_name name, const void *value,
                    size_t size, struct error *err)
{
    if (!settings_require(settings->secrets_key, "secrets_key", err)) {
        error_record_context(err, "this fleet cannot keep secrets");
        return NULL;
    }
    g_autofree char *label = label_of(name);
    g_autoptr(GBytes) sealed = cipher_seal(key_from(settings->secrets_key), label, value, size);
    g_autofree char *text =
        g_base64_encode(g_bytes_get_data(sealed, NULL), g_bytes_get_size(sealed));
    return json_pack("{ss ss s{ss}}", "name", name.name, "updated_at",
                     clock_format(clock_wall_ms()).text, "private", "sealed", text);
}

json_t *secret_open(const struct settings *settings, struct catalog_name name,
                    const json_t *document, struct error *err)
{
    const json_t *text = json_object_get(json_object_get(document, "private"), "sealed");
    size_t size = 0;
    g_autofree void *sealed = g_base64_decode(json_string_value(text) ?: "", &size);
    g_autofree char *label = label_of(name);
    const char *keys[] = {settings->secrets_key, settings->old_secrets_key};
    for (size_t i = 0; i < ARRAY_LENGTH(keys); i++) {
        g_autoptr(GBytes) value =
            keys[i] ? cipher_open(key_from(keys[i]), label, sealed, size) : NULL;
        if (value) {
            return json_stringn_nocheck(g_bytes_get_data(value, NULL) ?: "",
                                        g_bytes_get_size(value));
        }
    }
    error_record(err, ERROR_INVALID,
                 "secret \"%s\" does not open: secrets_key is not the one that it was set under",
                 name.name);
    return NULL;
}

struct gathering {
    struct catalog *catalog;
    const char *project;
    json_t *secrets;
    void *next; /* iterator */
    void (*done)(void *context, const struct error *err);
    void *context;
};

static struct catalog_name next_name(const struct gathering *gathering)
{
    return (struct catalog_name){CATALOG_SECRET, gathering->project,
                                 json_object_iter_key(gathering->next)};
}

static bool take_next(struct gathering *gathering, const struct catalog_entry *entry,
                      struct error *err)
{
    json_t *value =
        secret_open(gathering->catalog->settings, next_name(gathering), entry->document, err);
    if (value) {
        json_object_iter_set_new(gathering->secrets, gathering->next, value);
        gathering->next = json_object_iter_next(gathering->secrets, gathering->next);
    }
    return value != NULL;
}

static void gather(void *context, const struct catalog_entry *entry, const struct error *failure)
{
    struct gathering *gathering = context;
    struct error err;
    bool is_good = !failure && (!entry || take_next(gathering, entry, &err));
    while (is_good && gathering->next) {
        entry = catalog_peek(gathering->catalog, next_name(gathering));
        if (!entry) {
            catalog_read(gathering->catalog, next_name(gathering), gather, gathering);
            return;
        }
        is_good = take_next(gathering, entry, &err);
    }
    gathering->done(gathering->context, is_good ? NULL : failure ?: &err);
    g_free(gathering);
}

void secrets_gather(struct catalog *catalog, const char *project, json_t *secrets,
                    void (*done)(void *context, const struct error *err), void *context)
{
    struct gathering whole = {catalog, project, secrets, json_object_iter(secrets), done, context};
    gather(g_memdup2(&whole, sizeof whole), NULL, NULL);
}

bool secrets_check_variables(json_t *secrets, json_t *names, struct error *err)
{
    const char *name;
    json_t *value;
    json_object_foreach (names, name, value) {
        value = json_object_get(secrets, name);
        if (strlen(json_string_value(value)) < json_string_length(value)) {
            return error_set(
                err, ERROR_INVALID,
                "secret \"%s\" holds a NUL, which a variable cannot; take it as an input", name);
        }
    }
    return true;
}
