#include "state/steering.h"

#include "state/scripts.h"

void state_prepare(struct state *state, const char *project, enum intervention intervention,
                   bool of_pipelines, int64_t finished_by_ms, char *const *ids, size_t count,
                   redis_done *done, void *context)
{
    struct redis_words *words = state_words(state);
    redis_add_text(words, project);
    redis_add_text(words, intervention == INTERVENTION_CANCEL ? "cancel" : "retry");
    redis_add_number(words, of_pipelines);
    redis_add_number(words, finished_by_ms);
    for (size_t i = 0; i < count; i++) {
        redis_add_text(words, ids[i]);
    }
    state_run(state, SCRIPT_PREPARE, words, done, context);
}

bool preparation_read(const struct redis_reply *item, const char *noun, const char *id,
                      struct preparation *preparation, struct error *err)
{
    const char *status = redis_text(redis_at(item, 0));
    const struct redis_reply *content = redis_at(item, 1);
    *preparation = (struct preparation){
        NULL, redis_number(redis_at(item, 2)), job_digest_read(redis_at(item, 3)),
        redis_text(redis_at(item, 4)), redis_text(redis_at(item, 5))};
    if (g_str_equal(status, "absent")) {
        return error_set(err, ERROR_NOT_FOUND, "there is no %s \"%s\"", noun, id);
    }
    if (g_str_equal(status, "refused")) {
        return error_set(err, ERROR_CONFLICT, "%s \"%s\" cannot be retried: %s", noun, id,
                         redis_text(content));
    }
    if (g_str_equal(status, "ok")) {
        preparation->message = g_bytes_new(redis_text(content), redis_size(content));
    }
    return true;
}

void state_cancel(struct state *state, const char *project, GBytes *const *orders, size_t count,
                  redis_done *done, void *context)
{
    struct redis_words *words = state_words(state);
    redis_add_text(words, project);
    for (size_t i = 0; i < count; i++) {
        redis_add_bytes(words, orders[i]);
    }
    state_run(state, SCRIPT_CANCEL, words, done, context);
}

void state_pause(struct state *state, const char *project, const char *queue, bool pauses,
                 redis_done *done, void *context)
{
    struct redis_words *words = state_words_about(state, project, queue);
    redis_add_number(words, pauses);
    state_run(state, SCRIPT_PAUSE, words, done, context);
}

void state_overview(struct state *state, const char *project, redis_done *done, void *context)
{
    struct redis_words *words = state_words(state);
    redis_add_text(words, project);
    state_run(state, SCRIPT_FLEET_READ, words, done, context);
}

json_t *overview_workers(const struct redis_reply *reply)
{
    const struct redis_reply *reports = redis_at(reply, 1);
    json_t *workers = json_array();
    for (size_t i = 0; i < redis_count(reports); i++) {
        json_array_append_new(workers, json_loads(redis_text(redis_at(reports, i)), 0, NULL));
    }
    return workers;
}

static int count_serving(const json_t *workers, const char *queue)
{
    int count = 0;
    for (size_t i = 0; i < json_array_size(workers); i++) {
        const json_t *queues = json_object_get(json_array_get(workers, i), "queues");
        bool serves = json_is_null(queues);
        for (size_t j = 0; j < json_array_size(queues); j++) {
            serves |= g_strcmp0(json_string_value(json_array_get(queues, j)), queue) == 0;
        }
        count += serves;
    }
    return count;
}

json_t *overview_queues(const struct redis_reply *reply)
{
    json_auto_t *workers = overview_workers(reply);
    json_t *queues = json_array();
    for (size_t i = 0; i < redis_count(redis_at(reply, 0)); i++) {
        const struct redis_reply *row = redis_at(redis_at(reply, 0), i);
        const char *name = redis_text(redis_at(row, 0));
        json_int_t oldest_ms = redis_number(redis_at(row, 5));
        json_array_append_new(queues,
                              json_pack("{ss sb so so so so si}", "name", name, "paused",
                                        redis_number(redis_at(row, 1)) != 0, "waiting",
                                        json_integer(redis_number(redis_at(row, 2))), "delayed",
                                        json_integer(redis_number(redis_at(row, 3))), "running",
                                        json_integer(redis_number(redis_at(row, 4))), "oldest_ms",
                                        oldest_ms < 0 ? json_null() : json_integer(oldest_ms),
                                        "workers", count_serving(workers, name)));
    }
    return queues;
}
