/* POST /v1/sandboxes/{id}/previews, which makes a link to a port. */
#include "dispatcher/api/routes.h"
#include "dispatcher/api/sandboxes.h"
#include "dispatcher/live/lifecycle.h"
#include "dispatcher/previews/token.h"
#include "lib/base/clock.h"

#define BODY_MAX_BYTES KIB

struct wish {
    int64_t port;
    int64_t expires_ms;
};

static const struct field wish_fields[] = {
    {FIELD(count, wish, port), .required = true, .min = 1, .max = UINT16_MAX,
     .help = "The port inside. Nothing need listen on it yet."},
    {FIELD_AS("expires", duration, wish, expires_ms), .fallback = HOUR_MS, .min = SECOND_MS,
     .max = 30 * DAY_MS, .help = "How long the link works."},
    {0},
};
const struct table preview_order_table = {wish_fields, sizeof(struct wish), NULL};

static json_t *describe_link(const struct call *call, const struct live_record *record)
{
    const struct wish *wish = call->work;
    struct preview preview = {.port = (uint16_t)wish->port};
    g_strlcpy(preview.id, record->id, sizeof preview.id);
    g_autofree char *url = preview_url(call, &preview);
    if (preview_is_public(&preview, record)) {
        return json_pack("{ss sn sn}", "url", url, "token", "expires_at");
    }
    int64_t expiry_ms = clock_wall_ms() + wish->expires_ms;
    g_autofree char *token = token_make(call->services->settings, &preview, expiry_ms);
    return json_pack("{so ss ss}", "url", json_sprintf("%s?" TOKEN_PARAMETER "=%s", url, token),
                     "token", token, "expires_at", clock_format(expiry_ms).text);
}

static void on_record(void *context, const struct live_record *record, const struct error *err)
{
    struct call *call = context;
    if (err) {
        call_fail(call, err);
    } else if (record->state == LIVE_ENDED) {
        call_fail(call, &(struct error){ERROR_CONFLICT, .message = "the sandbox has ended"});
    } else {
        call->status = 201;
        call_reply(call, describe_link(call, record));
    }
}

static void on_wish(struct call *call, json_t *document)
{
    struct wish *wish = call_start_work(call, sizeof *wish, NULL);
    struct error err;
    if (table_read(&preview_order_table, document, TYPING_STRICT, wish, &err)) {
        live_find(sandbox_name(call), on_record, call);
    } else {
        call_fail_at_field(call, err);
    }
}

void previews_link(struct call *call)
{
    call_read_json(call, BODY_MAX_BYTES, on_wish);
}
