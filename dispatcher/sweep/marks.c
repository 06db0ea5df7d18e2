/* How far each partition is done with. */
#include <inttypes.h>

#include "dispatcher/sweep/sweep.h"
#include "lib/base/cleanup.h"
#include "lib/base/clock.h"
#include "state/keeping.h"

/* A Redis that syncs every second can lose two. With rare sweeps there is time to allow more. */
#define SHORTEST_SETTLE_MS (3 * SECOND_MS)
#define LONGEST_SETTLE_MS (30 * SECOND_MS)

struct sample {
    int64_t now_ms, oldest_event_ms, oldest_direct_ms;
    GHashTable *offsets;
};

static char *partition_name(const char *topic, int32_t partition)
{
    return g_strdup_printf("%s/%" PRId32, topic, partition);
}

static int64_t offset_of(GHashTable *offsets, const char *name)
{
    const int64_t *offset = g_hash_table_lookup(offsets, name);
    return offset ? *offset : 0;
}

static void read_sample(void *into, const struct redis_reply *reply)
{
    struct marks marks = state_marks_read(reply);
    GHashTable *offsets = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    for (size_t i = 0; i < redis_count(marks.partitions); i++) {
        struct partition_mark mark = partition_mark_read(redis_at(marks.partitions, i));
        g_hash_table_insert(offsets, partition_name(mark.topic, mark.partition),
                            g_memdup2(&mark.offset, sizeof mark.offset));
    }
    *(struct sample *)into =
        (struct sample){marks.now_ms, marks.oldest_event_ms, marks.oldest_direct_ms, offsets};
}

static void sample_clear(struct sample *sample)
{
    g_clear_pointer(&sample->offsets, g_hash_table_unref);
}

static bool take_sample(struct blocking *redis, struct sample *sample, struct error *err)
{
    state_marks(blocking_state(redis), blocking_done, redis);
    return blocking_await(redis, read_sample, sample, err);
}

static void lower_to_later(void *name, void *value, void *later)
{
    int64_t *offset = value;
    *offset = MIN(*offset, offset_of(later, name));
}

bool sweep_take_marks(struct sweep *sweep, struct error *err)
{
    int64_t settle_ms = CLAMP(sweep->settings->sweep_ms / 4, SHORTEST_SETTLE_MS, LONGEST_SETTLE_MS);
    CLEANUP(sample_clear) struct sample first = {0};
    CLEANUP(sample_clear) struct sample later = {0};
    if (!take_sample(sweep->redis, &first, err) || !blocking_pause(sweep->redis, settle_ms, err) ||
        !take_sample(sweep->redis, &later, err)) {
        return false;
    }
    /* Until Kafka has a job's final event, a recovery would run that job again. */
    if (later.oldest_event_ms <= first.now_ms) {
        return error_set(err, ERROR_UNAVAILABLE, "events since %s have not reached Kafka",
                         clock_format(later.oldest_event_ms).text);
    }
    /* A mark that went back shows that Redis lost data in between. */
    g_hash_table_foreach(first.offsets, lower_to_later, later.offsets);
    sweep->marks = g_steal_pointer(&first.offsets);
    sweep->now_ms = first.now_ms;
    sweep->pending_ms = MIN(first.now_ms, MIN(first.oldest_direct_ms, later.oldest_direct_ms));
    return true;
}

int64_t sweep_mark(const struct sweep *sweep, const struct kafka_span *span)
{
    g_autofree char *name = partition_name(span->topic, span->partition);
    int64_t offset = offset_of(sweep->marks, name);
    /* One past the end was made for an earlier topic of that name. */
    return offset > span->end ? span->start : MAX(offset, span->start);
}
