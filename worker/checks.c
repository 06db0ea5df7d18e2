#include "worker/checks.h"

#include "lib/base/array.h"
#include "lib/kafka/producer.h"
#include "state/topics.h"

struct answer {
    bool has_come, is_good;
    struct error *err;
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
    struct error err;
    on_answer(context, failure ?: state_probe_keeps_jobs(reply, &err) ? NULL : &err);
}

bool check_redis(struct event_base *base, const struct settings *settings, struct error *err)
{
    struct state *state = state_new(base, settings, err);
    if (!state) {
        return false;
    }
    struct answer answer = {.err = err};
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
    g_autofree char *jobs = topic_of_jobs(kafka->prefix, DEFAULT_PROJECT, "default");
    g_autofree char *events = topic_of_events(kafka->prefix, DEFAULT_PROJECT);
    struct kafka_message topics[] = {{.topic = jobs, .keep_forever = true}, {.topic = events}};
    struct answer answer = {.err = err};
    kafka_send(producer, topics, ARRAY_LENGTH(topics), on_answer, &answer);
    bool is_good = await(base, &answer);
    kafka_producer_free(producer);
    return is_good;
}
