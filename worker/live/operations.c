/* What a dispatcher can ask of a live sandbox. A request names its `op`, and the sandbox's `id`. */
#include "lib/base/array.h"
#include "lib/base/cleanup.h"
#include "lib/base/clock.h"
#include "worker/live/commands.h"
#include "worker/live/life.h"
#include "worker/live/relay.h"
#include "worker/live/saving.h"
#include "worker/live/usage.h"

/* {"lifetime_ms", "only_longer"} */
static void extend(struct live *live, json_t *request, struct stream *stream)
{
    struct life *life = life_of(live);
    int64_t lifetime_ms = json_integer_value(json_object_get(request, "lifetime_ms"));
    struct error err;
    if (!live_check_lifetime(live->order, lifetime_ms, &err)) {
        document_name_field(&err);
        stream_close(stream, &err);
        return;
    }
    if (json_is_true(json_object_get(request, "only_longer")) &&
        lifetime_ms <= life->expires_ms - clock_boot_ms()) {
        stream_close(stream, NULL);
        return;
    }
    life_run(life, lifetime_ms);
    life_report(life, stream);
}

static void pause_now(struct live *live, json_t *request, struct stream *stream)
{
    (void)request;
    life_of(live)->waiters = g_slist_prepend(life_of(live)->waiters, stream);
    life_pause(life_of(live), "paused", "it was paused");
}

/* An operation that waits for something that only the sandbox's end can cancel. */
struct pending {
    struct stream *stream;
    struct tie *tie;
};

static void conclude(void *context, const struct error *err)
{
    struct pending *pending = context;
    stream_close(pending->stream, err);
    g_free(pending);
}

static void on_snapshot(void *context, const struct digest_hex *template, const struct error *err)
{
    struct pending *pending = context;
    live_untie(pending->tie);
    if (!err) {
        stream_put_note(pending->stream, json_pack("{ss}", "digest", template->text));
    }
    conclude(pending, err);
}

/* Gives {"digest"}, of a template. */
static void snapshot(struct live *live, json_t *request, struct stream *stream)
{
    (void)request;
    struct pending *pending = g_new(struct pending, 1);
    *pending = (struct pending){stream, live_tie(live, conclude, pending)};
    saving_start(live, SAVING_SNAPSHOT, on_snapshot, pending);
}

static bool change_network(struct life *life, json_t *wanted, struct error *err)
{
    struct job *job = &life->live.order->job;
    struct network network = {0};
    if (!field_network.read(&(struct field){0}, wanted, TYPING_STRICT, &network, err)) {
        return false;
    }
    if (!life->gateway && network.mode != NETWORK_NONE) {
        return error_set(err, ERROR_CONFLICT, "the sandbox was started without a network");
    }
    if (life->has_lost_network) {
        return error_set(err, ERROR_CONFLICT, NETWORK_LOST);
    }
    if (life->gateway &&
        !gateway_allow(life->gateway, &network, life->live.project->allow_private, err)) {
        return false;
    }
    json_object_set(job->document, "network", wanted);
    job->network = network;
    return true;
}

/* {"network"}, which the dispatcher has held against the project. */
static void set_network(struct live *live, json_t *request, struct stream *stream)
{
    struct error err;
    if (change_network(life_of(live), json_object_get(request, "network"), &err)) {
        life_report(life_of(live), stream);
    } else {
        stream_close(stream, &err);
    }
}

static const struct operation {
    const char *name;
    live_operation *serve;
} operations[] = {
    {"extend", extend},          {"pause", pause_now},        {"snapshot", snapshot},
    {"network", set_network},    {"usage", usage_serve},      {"errand", relay_errand},
    {"connect", relay_connect},  {"exec", commands_exec},     {"attach", commands_attach},
    {"input", commands_input},   {"signal", commands_signal}, {"resize", commands_resize},
    {"commands", commands_list},
};

static void serve(struct life *life, const char *name, json_t *request, struct stream *stream)
{
    for (size_t i = 0; i < ARRAY_LENGTH(operations); i++) {
        if (g_str_equal(operations[i].name, name)) {
            operations[i].serve(&life->live, request, stream);
            return;
        }
    }
    stream_close(stream, &(struct error){ERROR_UNAVAILABLE,
                                         .message = "the sandbox's worker is too old a mayfly"});
}

/* Redis knows already. */
static void kill_now(struct life *life, struct stream *stream)
{
    if (life && !life_has_stopped(life)) {
        struct error killed = life_absence("it was killed");
        life_account(life, LIVE_ENDED, "killed");
        life_forget(life, &killed);
    }
    stream_close(stream, NULL);
}

void operations_serve(void *context, json_t *request, struct stream *stream)
{
    struct lives *lives = context;
    const char *name = json_string_value(json_object_get(request, "op")) ?: "";
    const char *id = json_string_value(json_object_get(request, "id")) ?: "";
    struct life *life = g_hash_table_lookup(lives->table, id);
    if (g_str_equal(name, "start")) {
        life_start(lives, request, stream);
    } else if (g_str_equal(name, "kill")) {
        kill_now(life, stream);
    } else if (life && life->state == LIVE_RUNNING) {
        serve(life, name, request, stream);
    } else {
        struct error err = life_absence(life && life->state != LIVE_STARTING
                                            ? life->why.message
                                            : "it has just stopped, or has yet to start");
        stream_close(stream, &err);
    }
}
