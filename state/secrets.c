#include "state/secrets.h"

#include <string.h>

#include "lib/base/array.h"
#include "lib/base/clock.h"
#include "lib/digest/cipher.h"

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
