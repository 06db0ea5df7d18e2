#include "state/checks.h"

#include <string.h>

#include "lib/base/array.h"
#include "lib/base/cleanup.h"
#include "lib/kafka/producer.h"
#include "state/keeping.h"
#include "state/objects.h"
#include "state/topics.h"

struct answer {
    bool has_come, is_good;
    struct error *err;
    const struct settings *settings;
    struct id *fleet;
};

static bool await(struct event_base *base, const struct answer *answer)
{
    while (!answer->has_come) {
        event_base_loop(base, EVLOOP_ONCE);
    }
    return answer->is_good;
}

static void on_answer(void *context, const struct error *err)
{
    struct answer *answer = context;
    answer->has_come = true;
    answer->is_good = !err;
    if (err) {
        *answer->err = *err;
    }
}

static void on_probed(void *context, const struct redis_reply *reply, const struct error *failure)
{
    struct answer *answer = context;
    struct error err;
    bool is_sound = !failure && state_probe_keeps_jobs(reply, &answer->settings->redis, &err);
    on_answer(answer, is_sound ? NULL : failure ?: &err);
}

bool check_redis(struct event_base *base, const struct settings *settings, struct error *err)
{
    struct state *state = state_new(base, settings, err);
    if (!state) {
        return false;
    }
    struct answer answer = {.err = err, .settings = settings};
    state_probe(state, on_probed, &answer);
    bool is_good = await(base, &answer);
    state_free(state);
    return is_good;
}

bool check_kafka(struct event_base *base, const struct settings *settings, struct error *err)
{
    const struct kafka_settings *kafka = &settings->kafka;
    struct kafka_producer *producer = kafka_producer_new(base, kafka, err);
    if (!producer) {
        return false;
    }
    CLEANUP(first_topics_clear)
    struct first_topics topics = first_topics_of(kafka->prefix, DEFAULT_PROJECT);
    struct answer answer = {.err = err};
    kafka_send(producer, topics.messages, FIRST_TOPICS, on_answer, &answer);
    bool is_good = await(base, &answer);
    kafka_producer_free(producer);
    return is_good;
}

static void on_fleet_named(void *context, const struct redis_reply *reply, const struct error *err)
{
    struct id *fleet = ((struct answer *)context)->fleet;
    g_strlcpy(fleet->text, redis_text(reply), sizeof fleet->text);
    on_answer(context, err);
}

bool check_fleet(struct event_base *base, struct state *state, struct blob_store *store,
                 struct id *fleet, struct error *err)
{
    g_autofree char *stored = fleet_id_get(store, err);
    if (!stored && err->kind != ERROR_NOT_FOUND) {
        return false;
    }
    struct answer answer = {.err = err, .fleet = fleet};
    if (!stored) {
        /* Redis first, which settles it among workers that start together. */
        state_found_first(state, id_new().text, on_fleet_named, &answer);
        return await(base, &answer) &&
               blob_put(store, FLEET_KEY, fleet->text, strlen(fleet->text), err);
    }
    state_fleet(state, on_fleet_named, &answer);
    if (!await(base, &answer)) {
        return false;
    }
    return g_str_equal(fleet->text, stored) ||
           error_set(err, ERROR_UNAVAILABLE,
                     *fleet->text ? "Redis belongs to another fleet than the object store does; "
                                    "mend redis.url or s3.bucket"
                                  : "Redis was emptied or replaced, since the object store has had "
                                    "another; run `mayfly recover`");
}
