#include "worker/live/usage.h"

#include "lib/base/clock.h"
#include "lib/loop/alarm.h"

#define SAMPLES_MAX 360
#define SAMPLE_MS (5 * SECOND_MS)
#define INTEREST_MS (5 * MINUTE_MS) /* for so long after a question, samples are taken unasked */

struct sample {
    int64_t at_ms, boot_ms;
    int64_t cpu_ms, memory_bytes, cache_bytes, disk_bytes;
    double cpu_percent; /* of the limit, since the sample before */
};

struct usage_history {
    struct live *live;
    GArray *samples;
    GQueue askers; /* of streams; each waits for one measure */
    struct alarm *alarm;
    int64_t asked_ms;
};

static const struct sample *sample_from_end(const struct usage_history *history, guint back)
{
    const GArray *samples = history->samples;
    return back < samples->len ? &g_array_index(samples, struct sample, samples->len - 1 - back)
                               : NULL;
}

/* The newest gives way to the next unless it is far enough from the one before. */
static void make_room(struct usage_history *history)
{
    const struct sample *newest = sample_from_end(history, 0);
    const struct sample *before = sample_from_end(history, 1);
    if (before && newest->boot_ms - before->boot_ms < SAMPLE_MS) {
        g_array_set_size(history->samples, history->samples->len - 1);
    } else if (history->samples->len == SAMPLES_MAX) {
        g_array_remove_index(history->samples, 0);
    }
}

static void record(void *context, const struct sandbox_usage *usage)
{
    struct usage_history *history = context;
    make_room(history);
    struct sample sample = {clock_wall_ms(),    clock_boot_ms(),
                            usage->cpu_ms,      usage->memory_bytes,
                            usage->cache_bytes, .disk_bytes = usage->disk_bytes};
    const struct sample *last = sample_from_end(history, 0);
    if (last && sample.boot_ms > last->boot_ms) {
        int64_t allowed_us =
            (sample.boot_ms - last->boot_ms) * history->live->order->job.limits.cpu_millis;
        int64_t hundredths = (sample.cpu_ms - last->cpu_ms) * 1000 * 10000 / allowed_us;
        sample.cpu_percent = (double)MIN(hundredths, 10000) / 100;
    }
    g_array_append_val(history->samples, sample);
    if (sample.boot_ms - history->asked_ms < INTEREST_MS) {
        alarm_set(history->alarm, SAMPLE_MS);
    }
}

static json_t *describe(const struct usage_history *history)
{
    json_t *samples = json_array();
    for (guint i = 0; i < history->samples->len; i++) {
        const struct sample *sample = &g_array_index(history->samples, struct sample, i);
        json_array_append_new(
            samples, json_pack("{sI sI sf sI sI sI}", "at_ms", (json_int_t)sample->at_ms, "cpu_ms",
                               (json_int_t)sample->cpu_ms, "cpu_percent", sample->cpu_percent,
                               "memory_bytes", (json_int_t)sample->memory_bytes, "cache_bytes",
                               (json_int_t)sample->cache_bytes, "disk_bytes",
                               (json_int_t)sample->disk_bytes));
    }
    const struct limits *limits = &history->live->order->job.limits;
    return json_pack("{so s{sI sI sI}}", "samples", samples, "limits", "cpu_millis",
                     (json_int_t)limits->cpu_millis, "memory_bytes",
                     (json_int_t)limits->memory_bytes, "disk_bytes",
                     (json_int_t)limits->disk_bytes);
}

static void answer(void *context, const struct sandbox_usage *usage)
{
    struct usage_history *history = context;
    record(history, usage);
    struct stream *stream = g_queue_pop_head(&history->askers);
    stream_put_note(stream, describe(history));
    stream_close(stream, NULL);
}

static void on_alarm(void *context)
{
    struct usage_history *history = context;
    sandbox_measure(history->live->sandbox, record, history);
}

static void on_cut(void *context, const struct error *why)
{
    g_autofree struct usage_history *history = context;
    history->live->usage = NULL;
    while (history->askers.length > 0) {
        stream_close(g_queue_pop_head(&history->askers), why);
    }
    alarm_free(history->alarm);
    g_array_unref(history->samples);
}

static struct usage_history *history_new(struct live *live)
{
    struct usage_history *history = g_new(struct usage_history, 1);
    *history = (struct usage_history){live, g_array_new(false, false, sizeof(struct sample)),
                                      .alarm = alarm_new(live->services->base, on_alarm, history)};
    live_tie(live, on_cut, history);
    return history;
}

void usage_serve(struct live *live, json_t *request, struct stream *stream)
{
    (void)request;
    struct usage_history *history = live->usage = live->usage ?: history_new(live);
    history->asked_ms = clock_boot_ms();
    g_queue_push_tail(&history->askers, stream);
    sandbox_measure(live->sandbox, answer, history);
}
