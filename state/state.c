#include "state/state.h"

#include <string.h>

#include "lib/base/array.h"
#include "state/scripts.h"

static const char *const audience_names[] = {"dispatchers", "workers"};

struct listener {
    struct redis *redis;
    redis_heard *heard;
    void *context;
};

struct state {
    struct event_base *base;
    const struct settings *settings;
    char *fleet;
    struct redis *redis;
    struct listener listeners[ARRAY_LENGTH(audience_names)];
    struct redis_library library;
};

struct state *state_new(struct event_base *base, const struct settings *settings, struct error *err)
{
    struct redis *redis = redis_new(base, &settings->redis, err);
    if (!redis) {
        error_record_context(err, "redis.url");
        return NULL;
    }
    struct state *state = g_new(struct state, 1);
    *state = (struct state){.base = base, .settings = settings, .redis = redis};
    scripts_link(&state->library, script_files, SCRIPT_COUNT);
    return state;
}

void state_free(struct state *state)
{
    if (!state) {
        return;
    }
    for (size_t i = 0; i < ARRAY_LENGTH(state->listeners); i++) {
        g_clear_pointer(&state->listeners[i].redis, redis_free);
    }
    redis_free(state->redis);
    redis_library_clear(&state->library);
    g_free(state->fleet);
    g_free(state);
}

static void on_notices(void *context, const char *message)
{
    const struct listener *listener = context;
    if (!message) {
        listener->heard(listener->context, NULL);
        return;
    }
    g_auto(GStrv) subjects = g_strsplit(message, "\n", -1);
    for (char **subject = subjects; *subject; subject++) {
        listener->heard(listener->context, *subject);
    }
}

void state_listen(struct state *state, enum audience audience, redis_heard *heard, void *context)
{
    struct redis *redis = redis_new(state->base, &state->settings->redis, &(struct error){0});
    state->listeners[audience] = (struct listener){redis, heard, context};
    g_autofree char *channel =
        g_strdup_printf("mf:%d:%s", redis_database(redis), audience_names[audience]);
    redis_listen(redis, channel, on_notices, &state->listeners[audience]);
    redis_follow(redis, state->redis);
}

struct redis_words *state_words(const struct state *state)
{
    struct redis_words *words = redis_words();
    redis_add_number(words, redis_database(state->redis));
    redis_add_number(words, state->settings->retention_ms);
    redis_add_number(words, state->settings->kafka.brokers != NULL);
    redis_add_number(words, state->settings->parked_bytes);
    redis_add_text(words, state->fleet);
    return words;
}

struct redis_words *state_words_about(const struct state *state, const char *project,
                                      const char *name)
{
    struct redis_words *words = state_words(state);
    redis_add_text(words, project);
    redis_add_text(words, name);
    return words;
}

void state_add_size(struct redis_words *words, struct size size)
{
    redis_add_number(words, size.cpu_millis);
    redis_add_number(words, size.memory_bytes);
    redis_add_number(words, size.disk_bytes);
    redis_add_number(words, size.runtimes);
}

void state_run(struct state *state, enum script script, struct redis_words *words, redis_done *done,
               void *context)
{
    redis_run(state->redis, &state->library, script_files[script].name, words, done, context);
}

bool state_reply_is_ok(const struct redis_reply *reply, struct error *err)
{
    const char *code = redis_text(redis_at(reply, 0));
    enum error_kind kind = ERROR_INVALID;
    while (kind < ERROR_SYSTEM && !g_str_equal(error_code(kind), code)) {
        kind++;
    }
    return g_str_equal(code, "ok") || error_set(err, kind, "%s", redis_text(redis_at(reply, 1)));
}

void state_insist_on_fleet(struct state *state, const char *fleet)
{
    g_free(state->fleet);
    state->fleet = g_strdup(fleet);
}

void state_probe(struct state *state, redis_done *done, void *context)
{
    state_run(state, SCRIPT_PROBE, state_words(state), done, context);
}

bool state_probe_keeps_jobs(const struct redis_reply *reply, const struct redis_settings *settings,
                            struct error *err)
{
    const char *info = redis_text(redis_at(reply, 1));
    if (!strstr(info, "maxmemory_policy:noeviction")) {
        return error_set(
            err, ERROR_SYSTEM,
            "Redis would delete jobs when it is full; set its maxmemory-policy to noeviction");
    }
    return settings->trust_persistence || strstr(info, "aof_enabled:1") ||
           error_set(err, ERROR_SYSTEM,
                     "Redis would forget jobs when it restarts; set its appendonly to yes, or "
                     "redis.trust_persistence if it is durable by other means");
}

bool state_probe_has_workers(const struct redis_reply *reply)
{
    return redis_number(redis_at(reply, 0)) > 0 && redis_size(redis_at(reply, 2)) > 0;
}
