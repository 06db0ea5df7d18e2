#include "schemas/webhook.h"

#include <inttypes.h>
#include <string.h>

#include "lib/digest/digest.h"
#include "schemas/url.h"

#define SECRET_PREFIX "whsec_"
#define SHORTEST_KEY 24
#define LONGEST_KEY 64

static const char *const event_types[] = {
    "job.succeeded",      "job.failed",      "job.cancelled",
    "pipeline.succeeded", "pipeline.failed", "pipeline.cancelled",
    "schedule.skipped",   "schedule.missed", NULL,
};
static const struct field event_item = {
    .type = &field_choice, .choices = event_types, .required = true};

static const struct field webhook_fields[] = {
    {FIELD(url, webhook, url), .required = true, .help = "Where to POST."},
    {FIELD(list, webhook, events), .item = &event_item, .max = 64,
     .help = "The types of event that it wants. By default, all."},
    {0},
};
static const struct table webhook_table = {webhook_fields, sizeof(struct webhook), NULL};

static bool webhook_read(const struct field *field, json_t *value, enum typing typing, void *slot,
                         struct error *err)
{
    struct webhook *webhook = slot;
    if (json_is_string(value)) {
        return field_url.read(field, value, typing, &webhook->url, err);
    }
    return json_is_object(value) ? table_read(&webhook_table, value, typing, webhook, err)
                                 : field_mismatch(value, "a URL or {url: ..., events: [...]}", err);
}

static json_t *webhook_write(const struct field *field, const void *slot)
{
    (void)field;
    struct webhook webhook = *(const struct webhook *)slot;
    if (!webhook.url) {
        return NULL;
    }
    json_auto_t *all = json_array();
    for (const char *const *type = event_types; *type; type++) {
        json_array_append_new(all, json_string(*type));
    }
    webhook.events = webhook.events ?: all;
    return table_write(&webhook_table, &webhook, json_object());
}

static json_t *webhook_describe(const struct field *field)
{
    return json_pack("{s[oo]}", "anyOf", field_url.describe(field), table_describe(&webhook_table));
}

const struct field_type field_webhook = {webhook_read, webhook_write, webhook_describe, NULL};

GBytes *webhook_secret_parse(const char *secret, struct error *err)
{
    size_t size = 0;
    void *bytes = g_str_has_prefix(secret, SECRET_PREFIX)
                      ? g_base64_decode(secret + strlen(SECRET_PREFIX), &size)
                      : NULL;
    g_autoptr(GBytes) key = g_bytes_new_take(bytes, size);
    /* GLib skips what is not base64, which a receiver's library might not. */
    g_autofree char *again = webhook_secret_format(key);
    if (size < SHORTEST_KEY || size > LONGEST_KEY || !g_str_equal(again, secret)) {
        error_record(err, ERROR_INVALID,
                     "must be \"" SECRET_PREFIX "\" and then %d to %d random bytes in base64",
                     SHORTEST_KEY, LONGEST_KEY);
        return NULL;
    }
    return g_steal_pointer(&key);
}

char *webhook_secret_format(GBytes *key)
{
    g_autofree char *text = g_base64_encode(g_bytes_get_data(key, NULL), g_bytes_get_size(key));
    return g_strconcat(SECRET_PREFIX, text, NULL);
}

char *webhook_sign(GBytes *key, const char *id, int64_t unix_seconds, const GString *body)
{
    g_autofree char *content = g_strdup_printf("%s.%" PRId64 ".%s", id, unix_seconds, body->str);
    struct digest mac =
        digest_hmac(g_bytes_get_data(key, NULL), g_bytes_get_size(key), content, strlen(content));
    g_autofree char *text = g_base64_encode(mac.bytes, sizeof mac.bytes);
    return g_strconcat("v1,", text, NULL);
}
