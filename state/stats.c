#include "state/stats.h"

#include "state/scripts.h"

/* The parts of a row, in the order of stats_read.lua. */
enum {
    ROW_START,
    ROW_WAITING,
    ROW_RUNNING,
    ROW_WAITS,
    ROW_RUNS,
    ROW_COUNTS,
};

void state_stats(struct state *state, const char *project, const char *range, redis_done *done,
                 void *context)
{
    state_run(state, SCRIPT_STATS_READ, state_words_about(state, project, range), done, context);
}

static struct percentiles read_percentiles(const struct redis_reply *three)
{
    return (struct percentiles){redis_number(redis_at(three, 0)), redis_number(redis_at(three, 1)),
                                redis_number(redis_at(three, 2))};
}

static int64_t take_count(json_t *counts, const char *what)
{
    int64_t count = json_integer_value(json_object_get(counts, what));
    json_object_del(counts, what);
    return count;
}

static json_t *read_row(const struct redis_reply *row)
{
    const struct redis_reply *flat = redis_at(row, ROW_COUNTS);
    json_auto_t *counts = json_object();
    for (size_t i = 0; i < redis_count(flat); i += 2) {
        json_object_set_new(counts, redis_text(redis_at(flat, i)),
                            json_integer(redis_number(redis_at(flat, i + 1))));
    }
    struct stats_bucket bucket = {
        .start_ms = redis_number(redis_at(row, ROW_START)),
        .succeeded = take_count(counts, "succeeded"),
        .failed = take_count(counts, "failed"),
        .cancelled = take_count(counts, "cancelled"),
        .retried = take_count(counts, "retried"),
        .reasons = counts,
        .waiting = redis_number(redis_at(row, ROW_WAITING)),
        .running = redis_number(redis_at(row, ROW_RUNNING)),
        .wait_ms = read_percentiles(redis_at(row, ROW_WAITS)),
        .run_ms = read_percentiles(redis_at(row, ROW_RUNS)),
    };
    return table_write(&stats_bucket_table, &bucket, json_object());
}

json_t *state_stats_read(const struct redis_reply *reply)
{
    const struct redis_reply *rows = redis_at(reply, 2);
    json_t *buckets = json_array();
    for (size_t i = 0; i < redis_count(rows); i++) {
        json_array_append_new(buckets, read_row(redis_at(rows, i)));
    }
    return json_pack("{sI so so}", "step_ms", (json_int_t)redis_number(redis_at(reply, 0)), "total",
                     read_row(redis_at(reply, 1)), "buckets", buckets);
}
