#include "cli/sandbox/box.h"

#include <inttypes.h>
#include <string.h>

#include "cli/listing.h"
#include "cli/member.h"
#include "cli/submission.h"
#include "lib/base/cleanup.h"
#include "schemas/live.h"

#define PIECE_BYTES (128 * KIB)
#define LINE_MAX_BYTES (16 * MIB)
#define LINES_SILENCE_MS (2 * MINUTE_MS) /* the server sends keep-alives */

bool box_open(struct box *box, const char *id, struct error *err)
{
    box->id = id;
    box->api = text_rule_check(&live_id_rule, id, strlen(id), err) ? api_new(err) : NULL;
    return box->api != NULL;
}

void box_close(struct box *box)
{
    api_drop(&box->api);
}

json_t *box_check_order(json_t *document, enum typing typing, struct error *err)
{
    CLEANUP(live_order_drop)
    struct live_order *order = live_order_read(document, typing, NULL, err);
    json_t *typed = order ? live_order_write(order) : NULL;
    submission_keep_given(typed, document);
    return typed;
}

/* `text` is JSON, or NULL. */
static struct http_call call_with(const char *method, const char *url, const char *text,
                                  int64_t silence_ms)
{
    return (struct http_call){method, url, .body = text,
                              .body_size = text ? (int64_t)strlen(text) : 0,
                              .silence_ms = silence_ms};
}

bool box_create(struct api *api, const json_t *order, struct api_reply *reply, struct error *err)
{
    AUTO_FREE char *text = json_dumps(order, JSON_COMPACT);
    struct http_call call = call_with("POST", "/v1/sandboxes", text, SANDBOX_SILENCE_MS);
    return api_start(api, &call, err) && api_read_reply(api, reply, err);
}

char *box_path(const struct box *box, const char *route)
{
    return g_strconcat("/v1/sandboxes/", box->id, route, NULL);
}

struct http_client *box_start(const struct box *box, struct http_call call, struct error *err)
{
    g_autofree char *path = box_path(box, call.url);
    call.url = path;
    return api_start(box->api, &call, err);
}

bool box_call(const struct box *box, const char *method, const char *route, const json_t *body,
              struct api_reply *reply, struct error *err)
{
    AUTO_FREE char *text = body ? json_dumps(body, JSON_COMPACT) : NULL;
    struct api_outage outage = {0};
    while (!box_start(box, call_with(method, route, text, SANDBOX_SILENCE_MS), err) ||
           !api_read_reply(box->api, reply, err)) {
        if (!g_str_equal(method, "GET") || !api_retry(box->api, &outage, err)) {
            return false;
        }
    }
    return true;
}

GString *box_file_route(const struct box *box, const char *name, const char *path)
{
    GString *route = g_string_new("");
    g_string_printf(route, "/%s?path=", name);
    g_string_append_uri_escaped(route, path, "/", false);
    listing_filter(route, "user", box->user);
    return route;
}

bool box_stat(const struct box *box, const char *path, struct api_reply *reply, struct error *err)
{
    g_autoptr(GString) route = box_file_route(box, "entries", path);
    return box_call(box, "GET", g_string_append(route, "&depth=0")->str, NULL, reply, err);
}

bool box_list(const struct box *box, const char *path, struct api_reply *reply, struct error *err)
{
    g_autoptr(GString) route = box_file_route(box, "entries", path);
    return box_call(box, "GET", route->str, NULL, reply, err) ||
           (err->kind == ERROR_INVALID && box_stat(box, path, reply, err));
}

char *box_command_route(int64_t number, const char *suffix)
{
    return g_strdup_printf("/commands/%" PRId64 "%s", number, suffix);
}

bool box_signal(const struct box *box, int64_t number, const char *signal_name, struct error *err)
{
    g_autofree char *route = box_command_route(number, "/signal");
    gint64 signal;
    bool is_number = g_ascii_string_to_signed(signal_name, 10, 0, INT32_MAX, &signal, NULL);
    json_auto_t *body =
        json_pack("{so}", "signal", is_number ? json_integer(signal) : json_string(signal_name));
    CLEANUP(api_reply_clear) struct api_reply reply = {0};
    return box_call(box, "POST", route, body, &reply, err);
}

static bool take_line(struct span text, box_line_fn *take, void *context, struct error *err)
{
    json_auto_t *line = member_parse_line(text);
    if (!json_is_object(line)) {
        return error_set(err, ERROR_SYSTEM, "the server sent a line that is not JSON");
    }
    const json_t *refusal = json_object_get(line, "error");
    if (refusal) {
        return error_set(err, ERROR_UNAVAILABLE, "%s", member_text(refusal, "message"));
    }
    return json_object_size(line) == 0 || take(context, line, err);
}

static bool read_lines(const struct api *api, struct http_client *client, box_line_fn *take,
                       void *context, struct error *err)
{
    g_autoptr(GString) text = g_string_new("");
    size_t got;
    do {
        size_t scanned = text->len;
        g_string_set_size(text, scanned + PIECE_BYTES);
        if (!http_client_read(client, text->str + scanned, PIECE_BYTES, &got, err)) {
            return error_wrap(err, "the stream broke off");
        }
        g_string_truncate(text, scanned + got);
        const char *line = text->str;
        for (const char *end = line + scanned; (end = strchr(end, '\n')); line = ++end) {
            if (!take_line((struct span){line, end}, take, context, err)) {
                return false;
            }
        }
        g_string_erase(text, 0, line - text->str);
    } while (got > 0 && text->len <= LINE_MAX_BYTES && !api_is_called_off(api));
    return (got == 0 && text->len == 0) ||
           error_set(err, ERROR_UNAVAILABLE, "the stream broke off");
}

bool box_read_lines(const struct box *box, const char *route, const json_t *body, box_line_fn *take,
                    void *context, struct error *err)
{
    AUTO_FREE char *text = body ? json_dumps(body, JSON_COMPACT) : NULL;
    struct http_client *client =
        box_start(box, call_with(body ? "POST" : "GET", route, text, LINES_SILENCE_MS), err);
    return client && read_lines(box->api, client, take, context, err);
}

GBytes *box_line_output(const json_t *line, const char *stream)
{
    const char *base64 = json_string_value(json_object_get(line, stream));
    size_t size = 0;
    void *data = base64 ? g_base64_decode(base64, &size) : NULL;
    return base64 ? g_bytes_new_take(data, size) : NULL;
}
