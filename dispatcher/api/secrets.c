/* POST /v1/secrets and PUT /v1/secrets/{id}. No error quotes the body. */
#include "state/secrets.h"

#include <string.h>

#include "dispatcher/api/entries.h"

/* JSON may spell one byte with six. */
#define BODY_MAX_BYTES (7 * SECRET_MAX_BYTES)

struct order {
    const char *name, *base64;
    json_t *value;
};

static const struct field order_fields[] = {
    {FIELD(text, order, name), .help = "If it is given, the same as in the path."},
    {FIELD(content, order, value), .help = "The secret, as text."},
    {FIELD(text, order, base64), .help = "In place of `value`, for any bytes."},
    {0},
};
const struct table secret_order_table = {order_fields, sizeof(struct order), NULL};

static GBytes *read_value(struct call *call, GBytes *body, struct error *err)
{
    json_auto_t *document =
        document_from_json(g_bytes_get_data(body, NULL) ?: "", g_bytes_get_size(body), err);
    struct order order = {0};
    if (!document ||
        !table_read(&secret_order_table, document, TYPING_STRICT, &order, &(struct error){0}) ||
        !order.value == !order.base64 || (order.base64 && !document_is_base64(order.base64))) {
        error_record(
            err, ERROR_INVALID,
            "the body must be JSON: {\"value\": TEXT}, or {\"base64\": TEXT} for any bytes");
        return NULL;
    }
    if (!entries_take_name(call, order.name, &secret_name_rule, err)) {
        return NULL;
    }
    size_t size = json_string_length(order.value);
    void *bytes = order.base64 ? g_base64_decode(order.base64, &size)
                               : g_memdup2(json_string_value(order.value), size);
    return g_bytes_new_take(bytes, size);
}

static json_t *seal(struct call *call, GBytes *body, struct error *err)
{
    g_autoptr(GBytes) value = read_value(call, body, err);
    if (!value) {
        return NULL;
    }
    size_t size = g_bytes_get_size(value);
    if (size == 0 || size > SECRET_MAX_BYTES) {
        error_record(err, size ? ERROR_TOO_LARGE : ERROR_INVALID,
                     "a secret has from 1 byte to %s, and this one has %zu bytes",
                     units_format_size(SECRET_MAX_BYTES).text, size);
        return NULL;
    }
    return secret_seal(call->services->settings, entries_name(call), g_bytes_get_data(value, NULL),
                       size, err);
}

static void on_body(struct http_request *request, GBytes *body, const struct error *failure,
                    void *context)
{
    (void)request;
    struct error err;
    json_t *document = failure ? NULL : seal(context, body, &err);
    if (document) {
        entries_store(context, document, NULL);
    } else {
        call_fail_at_field(context, failure ? *failure : err);
    }
}

void secrets_store(struct call *call)
{
    call_read_body(call, BODY_MAX_BYTES, on_body);
}
