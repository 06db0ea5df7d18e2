#include "worker/live/commands.h"

#include <signal.h>

#include "lib/loop/alarm.h"
#include "worker/live/attachment.h"
#include "worker/live/roster.h"
#include "worker/sandbox/live_task.h"

#define TAIL_BYTES MIB

static bool has_flag(const json_t *request, const char *name)
{
    return json_is_true(json_object_get(request, name));
}

static struct live_command *start(struct live *live, json_t *document, json_t *hidden,
                                  struct error *err)
{
    struct command_order order = {0};
    if (!table_read(&command_order_table, document ?: json_null(), TYPING_STRICT, &order, err)) {
        document_name_field(err);
        return NULL;
    }
    return command_start(live, &order, hidden, err);
}

void commands_exec(struct live *live, json_t *request, struct stream *stream)
{
    struct error err;
    struct live_command *command = start(live, json_object_get(request, "order"), NULL, &err);
    if (!command) {
        stream_close(stream, &err);
    } else if (has_flag(request, "follow")) {
        attach_reader(command, stream, 0, true);
    } else {
        attach_for_start(command, stream);
    }
}

static int64_t first_offset(const json_t *request, int64_t end)
{
    const char *from = json_string_value(json_object_get(request, "from")) ?: "start";
    if (g_str_equal(from, "tail")) {
        return MAX(end - TAIL_BYTES, 0);
    }
    return g_str_equal(from, "now") ? end : 0;
}

void commands_attach(struct live *live, json_t *request, struct stream *stream)
{
    struct error err;
    struct live_command *command = roster_find(live, json_object_get(request, "select"), &err);
    if (command) {
        attach_reader(command, stream, first_offset(request, command->transcript.end),
                      has_flag(request, "follow"));
    } else {
        stream_close(stream, &err);
    }
}

/* Or else closes the stream, and returns NULL. */
static struct live_command *find_running(struct live *live, json_t *request, struct stream *stream)
{
    struct error err;
    json_t *selector = json_object_get(request, "select");
    struct live_command *command = roster_find(live, selector, &err);
    if (command && command->task) {
        return command;
    }
    if (command) {
        error_record(&err, json_object_get(selector, "id") ? ERROR_CONFLICT : ERROR_NOT_FOUND,
                     "the command has ended");
    }
    stream_close(stream, &err);
    return NULL;
}

void commands_input(struct live *live, json_t *request, struct stream *stream)
{
    struct live_command *command = find_running(live, request, stream);
    if (command) {
        attach_writer(command, stream, has_flag(request, "close"));
    }
}

void commands_signal(struct live *live, json_t *request, struct stream *stream)
{
    struct error err;
    struct signal_order order = {0};
    json_auto_t *document = json_pack("{sO*}", "signal", json_object_get(request, "signal"));
    if (!table_read(&signal_order_table, document, TYPING_STRICT, &order, &err)) {
        document_name_field(&err);
        stream_close(stream, &err);
        return;
    }
    struct live_command *command = find_running(live, request, stream);
    if (!command) {
        return;
    }
    command_signal(command, order.signal);
    if (order.signal == SIGKILL) {
        attach_for_end(command, stream);
    } else {
        stream_close(stream, NULL);
    }
}

void commands_resize(struct live *live, json_t *request, struct stream *stream)
{
    struct live_command *command = find_running(live, request, stream);
    if (!command) {
        return;
    }
    struct error err;
    struct terminal size = {0};
    json_auto_t *document = json_pack("{sO* sO*}", "cols", json_object_get(request, "cols"), "rows",
                                      json_object_get(request, "rows"));
    bool is_valid =
        (table_read(&terminal_table, document, TYPING_STRICT, &size, &err) ||
         document_name_field(&err)) &&
        (command->has_terminal || error_set(&err, ERROR_CONFLICT, "the command has no terminal"));
    if (is_valid) {
        task_resize(command->task,
                    (struct terminal_size){(uint16_t)size.cols, (uint16_t)size.rows});
    }
    stream_close(stream, is_valid ? NULL : &err);
}

static int compare_ids(const void *one, const void *other)
{
    int64_t difference =
        ((const struct live_command *)one)->id - ((const struct live_command *)other)->id;
    return (difference > 0) - (difference < 0);
}

/* The roster's bounds are this answer's. */
void commands_list(struct live *live, json_t *request, struct stream *stream)
{
    const struct commands *commands = roster_of(live);
    GList *ended = has_flag(request, "running") ? NULL : g_list_copy(commands->ended.head);
    g_autoptr(GList) all =
        g_list_sort(g_list_concat(g_list_copy(commands->running.head), ended), compare_ids);
    for (const GList *link = all; link; link = link->next) {
        const struct live_command *command = link->data;
        if (command->phase != COMMAND_STARTING) {
            stream_put_note(stream, json_copy(command->record));
        }
    }
    stream_close(stream, NULL);
}

/* The worker's own commands. */

struct command_watch {
    struct live_command *command;
    struct command_listener listener;
    struct tie *tie;
    struct alarm *report;
    command_done *done;
    void *context;
};

void command_watch_free(struct command_watch *watch)
{
    if (watch) {
        live_untie(watch->tie);
        alarm_free(watch->report);
        command_leave(watch->command, &watch->listener);
        g_free(watch);
    }
}

static void on_watch_cut(void *context, const struct error *why)
{
    (void)why;
    struct command_watch *watch = context;
    watch->tie = NULL;
    command_watch_free(watch);
}

static char *tail_of(const struct transcript *transcript)
{
    g_autoptr(GString) tail = g_string_new("");
    struct place place = {.offset = MAX(transcript->start, transcript->end - COMMAND_TAIL_BYTES)};
    while (place.offset < transcript->end) {
        struct excerpt excerpt = transcript_read(transcript, &place);
        g_string_append_len(tail, (const char *)excerpt.data, (gssize)excerpt.size);
    }
    return g_utf8_make_valid(tail->str, (gssize)tail->len);
}

/* From the loop, since `done` may well stop the sandbox. */
static void report(void *context)
{
    struct command_watch *watch = context;
    struct command_watch ended = *watch;
    const struct live_command *command = watch->command;
    json_auto_t *record = command->refusal ? NULL : json_incref(command->record);
    g_autofree char *tail = record ? tail_of(&command->transcript) : NULL;
    g_autofree struct error *refusal = g_memdup2(command->refusal, sizeof *refusal);
    command_watch_free(watch);
    ended.done(ended.context, record, tail, refusal);
}

static void on_watch_stirred(void *context)
{
    struct command_watch *watch = context;
    if (watch->command->phase >= COMMAND_ENDED) {
        alarm_set(watch->report, 0);
    }
}

struct command_watch *commands_run(struct live *live, json_t *order, json_t *hidden,
                                   command_done *done, void *context, struct error *err)
{
    struct live_command *command = start(live, order, hidden, err);
    if (!command) {
        return NULL;
    }
    struct command_watch *watch = g_new(struct command_watch, 1);
    *watch = (struct command_watch){
        .command = command,
        .listener = {.stirred = on_watch_stirred, .context = watch},
        .tie = live_tie(live, on_watch_cut, watch),
        .report = alarm_new(live->services->base, report, watch),
        .done = done,
        .context = context,
    };
    command_listen(command, &watch->listener);
    return watch;
}
