/* envd's service process.Process. Each method is an operation on the sandbox's commands. */
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "dispatcher/e2b/envd.h"
#include "dispatcher/e2b/routes.h"
#include "dispatcher/e2b/rpc.h"
#include "dispatcher/live/reach.h"
#include "lib/base/units.h"

static json_t *member(const json_t *object, const char *name)
{
    json_t *value = json_object_get(object, name);
    return json_is_null(value) ? NULL : value;
}

/* Protobuf makes no difference between an empty text and none. */
static json_t *text_member(const json_t *object, const char *name)
{
    json_t *value = member(object, name);
    return json_is_string(value) && json_string_length(value) == 0 ? NULL : value;
}

/* {"pid"} and {"tag"} are selectors here too. The worker checks them, as it does orders. */
static json_t *request_about(const char *operation, const json_t *message)
{
    return json_pack("{ss sO*}", "op", operation, "select", member(message, "process"));
}

/* Start and Connect. */

struct following {
    bool owns_deadline; /* the command is killed at the call's */
    bool has_started, is_terminal;
};

static void add_event(json_t *messages, const char *kind, json_t *event)
{
    json_array_append_new(messages, json_pack("{s{so}}", "event", kind, event));
}

static void add_output(json_t *messages, const char *name, const void *data, size_t size)
{
    g_autofree char *text = g_base64_encode(data, size);
    add_event(messages, "data", json_pack("{so}", name, json_string_nocheck(text)));
}

static bool add_end(const struct following *following, const json_t *record, json_t *messages,
                    struct error *err)
{
    const char *reason = json_string_value(member(record, "reason")) ?: "";
    if (following->owns_deadline && g_str_equal(reason, "timeout")) {
        *err = (struct error){ERROR_UNAVAILABLE, ETIME, .message = "the command ran out of time"};
        return false;
    }
    bool has_exited = member(record, "exit_code") != NULL;
    int code = has_exited ? (int)json_integer_value(member(record, "exit_code")) : -1;
    int number = (int)json_integer_value(member(record, "signal"));
    g_autofree char *signal_name = g_ascii_strdown(g_strsignal(number), -1);
    g_autofree char *ending = has_exited ? g_strdup_printf("exit status %d", code)
                                         : g_strdup_printf("signal: %s", signal_name);
    const char *failure = g_str_equal(reason, "out_of_memory") ? "out of memory" : ending;
    add_event(messages, "end",
              json_pack("{si sb ss ss*}", "exitCode", code, "exited", has_exited, "status", ending,
                        "error", code == 0 ? NULL : failure));
    return true;
}

static bool translate(struct call *call, const struct piece *piece, json_t *messages,
                      struct error *err)
{
    struct following *following = call->work;
    const char *output = following->is_terminal       ? "pty"
                         : piece->kind == PIECE_BYTES ? "stdout"
                                                      : "stderr";
    if (piece->kind == PIECE_BYTES || piece->kind == PIECE_ERRORS) {
        add_output(messages, output, g_bytes_get_data(piece->bytes, NULL),
                   g_bytes_get_size(piece->bytes));
    } else if (piece->kind != PIECE_NOTE) {
        return true;
    } else if (member(piece->note, "skipped")) {
        g_autofree char *notice =
            g_strdup_printf("\nmayfly: %" PRId64 " bytes of output were not read in time\n",
                            (int64_t)json_integer_value(member(piece->note, "skipped")));
        add_output(messages, output, notice, strlen(notice));
    } else if (following->has_started) {
        return add_end(following, piece->note, messages, err);
    } else {
        following->has_started = true;
        following->is_terminal = json_is_true(member(piece->note, "terminal"));
        add_event(messages, "start", json_pack("{sO*}", "pid", member(piece->note, "pid")));
    }
    return true;
}

static void follow(struct call *call, json_t *request, bool owns_deadline)
{
    struct following *following = call_start_work(call, sizeof *following, NULL);
    following->owns_deadline = owns_deadline;
    json_object_set_new(request, "follow", json_true());
    rpc_relay(call, reach_open(call->services, NULL, call->id, request), translate,
              json_pack("{s{s{}}}", "event", "keepalive"));
}

static void on_start(struct call *call, json_t *message)
{
    const json_t *config = member(message, "process");
    json_t *command = json_pack("[O?]", member(config, "cmd"));
    json_array_extend(command, member(config, "args"));
    g_autofree char *user = envd_user(call);
    int64_t timeout_ms = MIN(rpc_timeout_ms(call), DAY_MS);
    json_t *order = json_pack("{so sO* sO* ss* sO* ss*}", "command", command, "env",
                              member(config, "envs"), "workdir", text_member(config, "cwd"), "user",
                              user, "tag", text_member(message, "tag"), "timeout",
                              timeout_ms ? units_format_duration(timeout_ms).text : NULL);
    if (member(message, "pty")) {
        json_t *size = member(member(message, "pty"), "size");
        json_object_set_new(order, "terminal", json_incref(size) ?: json_object());
    } else if (!json_is_false(member(message, "stdin"))) {
        json_object_set_new(order, "stdin", json_true());
    }
    follow(call, json_pack("{ss so}", "op", "exec", "order", order), true);
}

void envd_start(struct call *call)
{
    rpc_read(call, on_start);
}

static void on_connect(struct call *call, json_t *message)
{
    json_t *request = request_about("attach", message);
    json_object_set_new(request, "from", json_string("now"));
    follow(call, request, false);
}

void envd_connect(struct call *call)
{
    rpc_read(call, on_connect);
}

/* The other methods. One may wait long for a command to read, and ends when its client goes. */

struct errand {
    struct stream *stream;
    json_t *notes;
    call_step *done;
    json_t *start; /* of StreamInput */
};

static void clear_errand(void *work)
{
    struct errand *errand = work;
    stream_close(errand->stream, NULL);
    json_decref(errand->notes);
    json_decref(errand->start);
}

static void on_client_gone(struct http_request *request, void *call)
{
    (void)request;
    call_fail(call, &(struct error){ERROR_UNAVAILABLE, .message = "the client has gone"});
}

static void begin(struct call *call, call_body_step *step, call_step *done,
                  void (*read)(struct call *call, call_body_step *step))
{
    struct errand *errand = call_start_work(call, sizeof *errand, clear_errand);
    *errand = (struct errand){.notes = json_array(), .done = done};
    http_request_on_close(call->request, on_client_gone, call);
    read(call, step);
}

static void on_stirred(void *context)
{
    struct call *call = context;
    struct errand *errand = call->work;
    struct piece piece = {0};
    while (piece.kind != PIECE_CLOSED && stream_take(errand->stream, &piece)) {
        if (piece.kind == PIECE_NOTE) {
            json_array_append(errand->notes, piece.note);
        }
    }
    if (piece.kind == PIECE_CLOSED && piece.err) {
        struct error err = *piece.err;
        call_fail(call, &err);
    } else if (piece.kind == PIECE_CLOSED) {
        stream_close(g_steal_pointer(&errand->stream), NULL);
        errand->done(call);
    }
}

static struct stream *ask(struct call *call, json_t *request)
{
    struct errand *errand = call->work;
    errand->stream = reach_open(call->services, NULL, call->id, request);
    stream_watch(errand->stream, on_stirred, call);
    return errand->stream;
}

static void reply_nothing(struct call *call)
{
    call_reply(call, json_object());
}

static json_t *describe_process(const json_t *record)
{
    json_t *command = member(record, "command");
    json_t *args =
        json_is_array(command) ? json_copy(command) : json_pack("[ssO?]", "/bin/sh", "-c", command);
    json_t *program = json_incref(json_array_get(args, 0));
    json_array_remove(args, 0);
    return json_pack("{sO* sO* s{so* so sO* sO*}}", "pid", member(record, "pid"), "tag",
                     member(record, "tag"), "config", "cmd", program, "args", args, "envs",
                     member(record, "env"), "cwd", member(record, "workdir"));
}

static void reply_list(struct call *call)
{
    const json_t *records = ((struct errand *)call->work)->notes;
    json_t *list = json_array();
    for (size_t i = 0; i < json_array_size(records); i++) {
        json_array_append_new(list, describe_process(json_array_get(records, i)));
    }
    call_reply(call, json_pack("{so}", "processes", list));
}

static void on_list(struct call *call, json_t *message)
{
    (void)message;
    ask(call, json_pack("{ss sb}", "op", "commands", "running", true));
}

void envd_list(struct call *call)
{
    begin(call, on_list, reply_list, rpc_read);
}

static void on_signal(struct call *call, json_t *message)
{
    json_t *given = member(message, "signal");
    const char *name = json_string_value(given) ?: "";
    json_int_t number = g_str_equal(name, "SIGNAL_SIGKILL")   ? SIGKILL
                        : g_str_equal(name, "SIGNAL_SIGTERM") ? SIGTERM
                                                              : json_integer_value(given);
    if (number == 0) {
        call_fail(call, &(struct error){ERROR_INVALID, .message = "signal: must be SIGNAL_SIGKILL "
                                                                  "or SIGNAL_SIGTERM"});
        return;
    }
    json_t *request = request_about("signal", message);
    json_object_set_new(request, "signal", json_integer(number));
    ask(call, request);
}

void envd_send_signal(struct call *call)
{
    begin(call, on_signal, reply_nothing, rpc_read);
}

static void on_update(struct call *call, json_t *message)
{
    json_t *request = request_about("resize", message);
    json_object_update_missing(request, member(member(message, "pty"), "size"));
    ask(call, request);
}

void envd_update(struct call *call)
{
    begin(call, on_update, reply_nothing, rpc_read);
}

/* Hands `input`, which may be NULL, to the process that `message` names. */
static void feed(struct call *call, const json_t *message, const json_t *input, bool closes)
{
    json_t *given = member(input, "stdin") ?: member(input, "pty");
    const char *text = given ? json_string_value(given) : "";
    if (!text || !document_is_base64(text)) {
        call_fail(call, &(struct error){ERROR_INVALID, .message = "input: must be padded base64"});
        return;
    }
    size_t size = 0;
    g_autofree void *bytes = g_base64_decode(text, &size);
    json_t *request = request_about("input", message);
    json_object_set_new(request, "close", json_boolean(closes));
    struct stream *stream = ask(call, request);
    stream_put_bytes(stream, PIECE_BYTES, bytes, size);
    stream_put_end(stream);
}

static void on_input(struct call *call, json_t *message)
{
    feed(call, message, member(message, "input"), false);
}

void envd_send_input(struct call *call)
{
    begin(call, on_input, reply_nothing, rpc_read);
}

static void on_close_stdin(struct call *call, json_t *message)
{
    feed(call, message, NULL, true);
}

void envd_close_stdin(struct call *call)
{
    begin(call, on_close_stdin, reply_nothing, rpc_read);
}

static call_body_step on_streamed;

static void read_streamed(struct call *call)
{
    rpc_read_next(call, on_streamed);
}

static void on_streamed(struct call *call, json_t *message)
{
    struct errand *errand = call->work;
    errand->start = errand->start ?: json_incref(member(message, "start"));
    if (!message) {
        rpc_reply_to_stream(call, json_object());
    } else if (member(message, "keepalive")) {
        read_streamed(call);
    } else {
        feed(call, errand->start, member(member(message, "data"), "input"), false);
    }
}

void envd_stream_input(struct call *call)
{
    begin(call, on_streamed, read_streamed, rpc_read_next);
}
