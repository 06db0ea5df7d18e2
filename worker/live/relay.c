#include "worker/live/relay.h"

#include "lib/base/cleanup.h"
#include "worker/run/invocation.h"
#include "worker/sandbox/live_task.h"

struct relay {
    struct stream *stream;
    struct task *task;
    struct tie *tie;
};

static void end(struct relay *relay, const struct error *err)
{
    live_untie(relay->tie);
    stream_close(relay->stream, err);
    g_free(relay);
}

static void on_done(void *relay, const struct error *err)
{
    end(relay, err);
}

static void on_cut(void *context, const struct error *why)
{
    struct relay *relay = context;
    relay->tie = NULL;
    task_abandon(relay->task);
    end(relay, why);
}

static void on_stirred(void *context)
{
    struct relay *relay = context;
    struct piece piece;
    while (task_has_room(relay->task) && stream_take(relay->stream, &piece) &&
           piece.kind != PIECE_CLOSED) {
        if (piece.kind == PIECE_BYTES) {
            task_write(relay->task, g_bytes_get_data(piece.bytes, NULL),
                       g_bytes_get_size(piece.bytes));
        } else if (piece.kind == PIECE_END) {
            task_end_input(relay->task);
        }
    }
    if (stream_is_closed(relay->stream)) {
        task_abandon(relay->task);
        end(relay, NULL);
    } else {
        task_pause_output(relay->task, !stream_has_room(relay->stream));
    }
}

static void on_output(void *context, enum output_stream stream, const void *data, size_t size)
{
    struct relay *relay = context;
    if (stream == OUTPUT_STDOUT) {
        stream_put_bytes(relay->stream, PIECE_BYTES, data, size);
    }
    if (!stream_has_room(relay->stream)) {
        task_pause_output(relay->task, true);
    }
}

static void on_connected(void *relay, int pid)
{
    (void)pid;
    stream_put_note(((struct relay *)relay)->stream, json_object());
}

static void on_output_ended(void *relay)
{
    stream_put_end(((struct relay *)relay)->stream);
}

static struct relay *relay_new(struct stream *stream)
{
    struct relay *relay = g_new0(struct relay, 1);
    relay->stream = stream;
    return relay;
}

/* `err` says why, if there is no task. */
static void join(struct relay *relay, struct live *live, const struct error *err)
{
    if (relay->task) {
        relay->tie = live_tie(live, on_cut, relay);
        stream_watch(relay->stream, on_stirred, relay);
    } else {
        end(relay, err);
    }
}

void relay_errand(struct live *live, json_t *request, struct stream *stream)
{
    static const struct live_task_events events = {
        .command.output = on_output, .room = on_stirred, .done = on_done};
    const struct job *job = &live->order->job;
    const char *user = json_string_value(json_object_get(request, "user"));
    CLEANUP(invocation_clear)
    struct invocation invocation = invocation_make(json_object_get(request, "argv"), NULL);
    struct exec_message message = {
        .user = user && *user ? user : invocation_account(job, root_manifest(live->root)),
        .folder = live_workdir(live) ?: "",
        .argv = (const char *const *)invocation.argv,
    };
    struct error err;
    struct relay *relay = relay_new(stream);
    relay->task = sandbox_errand(live->sandbox, &message, &events, relay, &err);
    join(relay, live, &err);
}

void relay_connect(struct live *live, json_t *request, struct stream *stream)
{
    static const struct live_task_events events = {.command.output = on_output,
                                                   .started = on_connected,
                                                   .room = on_stirred,
                                                   .output_ended = on_output_ended,
                                                   .done = on_done};
    json_int_t port = json_integer_value(json_object_get(request, "port"));
    struct error err;
    struct relay *relay = relay_new(stream);
    if (port < 1 || port > UINT16_MAX) {
        error_record(&err, ERROR_INVALID, "a port is a number from 1 to 65535");
    } else {
        relay->task = sandbox_connect(live->sandbox, (uint16_t)port, &events, relay, &err);
    }
    join(relay, live, &err);
}
