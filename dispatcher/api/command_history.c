/*
 * The routes that only look at commands, and so never wake a sandbox. Its worker knows best about
 * the recent ones, and Redis knows the rest.
 */
#include <inttypes.h>

#include "dispatcher/api/commands.h"
#include "dispatcher/api/parameters.h"
#include "dispatcher/api/sandboxes.h"
#include "dispatcher/live/lifecycle.h"
#include "dispatcher/live/reach.h"
#include "schemas/command.h"
#include "state/commands.h"

static void find_sandbox(struct call *call, live_found *found)
{
    live_find(sandbox_name(call), found, call);
}

/* The run whose commands may be alive, or 0. */
static int64_t current_run(const struct live_record *sandbox)
{
    return sandbox->state <= LIVE_PAUSING ? sandbox->generation : 0;
}

static int64_t id_of(const json_t *record)
{
    return json_integer_value(json_object_get(record, "id"));
}

/* A worker that died has left some on record as running. */
static json_t *read_stored(const struct redis_reply *text, int64_t run)
{
    json_t *record = json_loadb(redis_text(text), redis_size(text), 0, NULL);
    if (g_strcmp0(json_string_value(json_object_get(record, "state")), "running") == 0 &&
        id_of(record) / COMMAND_IDS_PER_RUN + 1 != run) {
        json_object_set_new(record, "state", json_string("lost"));
    }
    return record;
}

/* One command. */

struct search {
    struct call *call;
    int64_t id, run;
};

static void on_stored(void *context, const struct redis_reply *reply, const struct error *failure)
{
    g_autofree struct search *search = context;
    if (!failure && redis_count(reply) > 0) {
        json_t *record = read_stored(redis_at(reply, 0), search->run);
        call_reply(search->call, command_censor(search->call, record));
        return;
    }
    struct error err;
    error_record(&err, ERROR_NOT_FOUND, "sandbox %s has no command %" PRId64 " on record",
                 search->call->id, search->id);
    call_fail(search->call, failure ?: &err);
}

static void show_stored(struct call *call, int64_t run)
{
    struct search *search = g_new(struct search, 1);
    *search = (struct search){call, .run = run};
    command_id_read(call, &search->id, &(struct error){0});
    state_commands(call->services->state, call->id, search->id, on_stored, search);
}

/* Whatever the worker does not have is not running. */
static void on_unreached(struct call *call, const struct error *err)
{
    if (err->kind == ERROR_NOT_FOUND || live_is_absent(err)) {
        show_stored(call, 0);
    } else {
        call_fail(call, err);
    }
}

static struct stream *attach(const struct call *call, int64_t id, const char *from, bool follows)
{
    json_t *request = command_request("attach", id);
    json_object_update_new(request, json_pack("{ss sb}", "from", from, "follow", follows));
    return reach_peek(call->services, call->project, call->id, request);
}

static void on_sandbox_to_show(void *context, const struct live_record *sandbox,
                               const struct error *failure)
{
    struct call *call = context;
    struct error err;
    int64_t id;
    bool waits = call->deadline_ms > 0;
    if (failure || !command_id_read(call, &id, &err)) {
        call_fail(call, failure ?: &err);
    } else if (sandbox->state == LIVE_RUNNING) {
        command_send_result(call, attach(call, id, waits ? "start" : "now", waits), on_unreached);
    } else {
        show_stored(call, current_run(sandbox));
    }
}

void commands_show(struct call *call)
{
    find_sandbox(call, on_sandbox_to_show);
}

static void on_sandbox_to_read(void *context, const struct live_record *sandbox,
                               const struct error *failure)
{
    struct call *call = context;
    struct error err;
    int64_t id;
    const char *from = http_request_parameter(call->request, "from") ?: "start";
    if (failure || !command_id_read(call, &id, &err)) {
        call_fail(call, failure ?: &err);
    } else if (sandbox->state == LIVE_RUNNING) {
        command_send_lines(call, attach(call, id, from, parameter_value(call, "follow")));
    } else {
        err = live_absence(sandbox);
        call_fail(call, &err);
    }
}

void commands_output(struct call *call)
{
    find_sandbox(call, on_sandbox_to_read);
}

/* All of them. */

struct listing {
    GTree *records; /* by id */
    int64_t run;
    bool is_running;
    struct stream *stream;
};

static void clear_listing(void *work)
{
    struct listing *listing = work;
    g_tree_unref(listing->records);
    stream_close(listing->stream, NULL);
}

static int compare_records(const void *one, const void *other, void *unused)
{
    (void)unused;
    return (id_of(one) > id_of(other)) - (id_of(one) < id_of(other));
}

static void release_record(void *record)
{
    json_decref(record);
}

static void reply_listing(struct call *call)
{
    GTree *records = ((struct listing *)call->work)->records;
    json_t *list = json_array();
    for (GTreeNode *node = g_tree_node_first(records); node; node = g_tree_node_next(node)) {
        json_array_append(list, command_censor(call, g_tree_node_key(node)));
    }
    call_reply(call, json_pack("{so}", "commands", list));
}

static void on_recent(void *context)
{
    struct call *call = context;
    struct listing *listing = call->work;
    struct piece piece = {0};
    while (piece.kind != PIECE_CLOSED && stream_take(listing->stream, &piece)) {
        if (piece.note) {
            g_tree_replace(listing->records, json_incref(piece.note), NULL);
        }
    }
    if (piece.err && !live_is_absent(piece.err)) {
        struct error err = *piece.err;
        call_fail(call, &err);
    } else if (piece.kind == PIECE_CLOSED) {
        reply_listing(call);
    }
}

static void on_history(void *context, const struct redis_reply *reply, const struct error *err)
{
    struct call *call = context;
    struct listing *listing = call->work;
    if (err) {
        call_fail(call, err);
        return;
    }
    for (size_t i = 0; i < redis_count(reply); i++) {
        g_tree_replace(listing->records, read_stored(redis_at(reply, i), listing->run), NULL);
    }
    if (listing->is_running) {
        listing->stream = reach_peek(call->services, call->project, call->id,
                                     json_pack("{ss}", "op", "commands"));
        stream_watch(listing->stream, on_recent, call);
    } else {
        reply_listing(call);
    }
}

static void on_sandbox_to_list(void *context, const struct live_record *sandbox,
                               const struct error *err)
{
    struct call *call = context;
    if (err) {
        call_fail(call, err);
        return;
    }
    struct listing *listing = call_start_work(call, sizeof *listing, clear_listing);
    *listing = (struct listing){g_tree_new_full(compare_records, NULL, release_record, NULL),
                                current_run(sandbox), .is_running = sandbox->state == LIVE_RUNNING};
    state_commands(call->services->state, call->id, 0, on_history, call);
}

void commands_index(struct call *call)
{
    find_sandbox(call, on_sandbox_to_list);
}
