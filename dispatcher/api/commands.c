/* The routes that start and steer commands. */
#include "dispatcher/api/commands.h"

#include "dispatcher/api/parameters.h"
#include "dispatcher/api/sandboxes.h"
#include "dispatcher/live/reach.h"
#include "schemas/command.h"

#define STEERING_MAX_BYTES KIB
#define INPUT_PIECE_BYTES ((size_t)128 * 1024)

bool command_id_read(const struct call *call, int64_t *id, struct error *err)
{
    return g_ascii_string_to_signed(call->part, 10, 1, INT64_MAX, id, NULL) ||
           error_set(err, ERROR_NOT_FOUND, "a command's id is a number from 1");
}

json_t *command_request(const char *operation, int64_t id)
{
    return json_pack("{ss s{sI}}", "op", operation, "select", "id", (json_int_t)id);
}

/* Variables often hold tokens. */
json_t *command_censor(const struct call *call, json_t *record)
{
    if (call->grant.scope < SCOPE_SUBMIT || call->grant.secrets) {
        json_object_del(record, "env");
    }
    return record;
}

/* Starting. */

static void on_order(struct call *call, json_t *body)
{
    struct error err;
    bool follows = parameter_value(call, "follow");
    if (!table_read(&command_order_table, body, TYPING_STRICT, &(struct command_order){0}, &err)) {
        call_fail_at_field(call, err);
        return;
    }
    struct stream *stream = reach_open(call->services, call->project, call->id,
                                       json_pack("{ss sO sb}", "op", "exec", "order", body,
                                                 "follow", follows || call->deadline_ms > 0));
    call_reserve_only(call, 0);
    if (follows) {
        command_send_lines(call, stream);
    } else {
        call->status = 201;
        command_send_result(call, stream, call_fail);
    }
}

void commands_start(struct call *call)
{
    call_read_json(call, COMMAND_ORDER_MAX_BYTES, on_order);
}

/* Signals and sizes. */

static void on_steered(void *call, json_t *note, const struct error *err)
{
    (void)note;
    if (err) {
        call_fail(call, err);
    } else {
        call_reply(call, json_object());
    }
}

static void steer(struct call *call, const char *operation, const struct table *table, json_t *body,
                  void *order)
{
    struct error err;
    int64_t id;
    if (command_id_read(call, &id, &err) && table_read(table, body, TYPING_STRICT, order, &err)) {
        reach_ask(call->services, call->project, call->id,
                  table_write(table, order, command_request(operation, id)), on_steered, call);
    } else {
        call_fail_at_field(call, err);
    }
}

static void on_signal(struct call *call, json_t *body)
{
    steer(call, "signal", &signal_order_table, body, &(struct signal_order){0});
}

void commands_send_signal(struct call *call)
{
    call_read_json(call, STEERING_MAX_BYTES, on_signal);
}

static void on_size(struct call *call, json_t *body)
{
    steer(call, "resize", &terminal_table, body, &(struct terminal){0});
}

void commands_set_size(struct call *call)
{
    call_read_json(call, STEERING_MAX_BYTES, on_size);
}

/* Input, which goes on as it comes. */

struct feeding {
    struct stream *stream;
    bool is_reading, has_ended;
};

static void clear_feeding(void *work)
{
    stream_close(((struct feeding *)work)->stream, NULL);
}

static void feed(void *context);

static void on_input(struct http_request *request, GBytes *bytes, const struct error *err,
                     void *context)
{
    (void)request;
    struct call *call = context;
    struct feeding *feeding = call->work;
    if (err) {
        call_fail(call, err);
        return;
    }
    feeding->is_reading = false;
    feeding->has_ended = g_bytes_get_size(bytes) == 0;
    if (feeding->has_ended) {
        stream_put_end(feeding->stream);
    } else {
        stream_put_bytes(feeding->stream, PIECE_BYTES, g_bytes_get_data(bytes, NULL),
                         g_bytes_get_size(bytes));
    }
    feed(call);
}

static void feed(void *context)
{
    struct call *call = context;
    struct feeding *feeding = call->work;
    struct piece piece;
    if (stream_take(feeding->stream, &piece)) {
        struct error err = piece.err ? *piece.err : (struct error){0};
        on_steered(call, NULL, piece.err ? &err : NULL);
    } else if (!feeding->is_reading && !feeding->has_ended && stream_has_room(feeding->stream)) {
        feeding->is_reading = true;
        http_request_read_some(call->request, INPUT_PIECE_BYTES, on_input, call);
    }
}

static void on_feeder_gone(struct http_request *request, void *call)
{
    (void)request;
    call_fail(call, &(struct error){ERROR_UNAVAILABLE, .message = "the client has gone"});
}

void commands_feed(struct call *call)
{
    struct error err;
    int64_t id;
    if (!command_id_read(call, &id, &err)) {
        call_fail(call, &err);
        return;
    }
    json_t *request = command_request("input", id);
    json_object_set_new(request, "close", json_boolean(parameter_value(call, "close")));
    struct feeding *feeding = call_start_work(call, sizeof *feeding, clear_feeding);
    feeding->stream = reach_open(call->services, call->project, call->id, request);
    http_request_on_close(call->request, on_feeder_gone, call);
    stream_watch(feeding->stream, feed, call);
}
