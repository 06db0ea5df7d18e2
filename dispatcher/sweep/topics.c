/* Trimming Kafka's topics. */
#include "state/topics.h"
#include "dispatcher/sweep/sweep.h"
#include "lib/base/clock.h"
#include "state/objects.h"

static struct kafka_span *span_at(const struct sweep *sweep, guint index)
{
    return &g_array_index(sweep->spans, struct kafka_span, index);
}

static enum topic_kind kind_of(const struct sweep *sweep, const struct kafka_span *span)
{
    return topic_kind(sweep->settings->kafka.prefix, span->topic);
}

/* Moves *oldest_ms back to when the span's first message was sent. */
static bool note_first(const struct sweep *sweep, const struct kafka_span *span, int64_t *oldest_ms,
                       struct error *err)
{
    int64_t sent_ms;
    if (!kafka_admin_first_time(sweep->kafka, span, &sent_ms, err)) {
        return false;
    }
    /* A producer sets the stamp. One from the future says no more about the age than none does. */
    if (sent_ms != INT64_MAX && sent_ms > clock_wall_ms() + objects_grace_ms(sweep->settings)) {
        sent_ms = 0;
    }
    *oldest_ms = MIN(*oldest_ms, sent_ms);
    return true;
}

bool sweep_survey_topics(struct sweep *sweep, struct error *err)
{
    const struct kafka_settings *settings = &sweep->settings->kafka;
    sweep->kafka = kafka_admin_new(settings, sweep->is_stopping, err);
    g_autofree char *prefix = g_strconcat(settings->prefix, ".", NULL);
    sweep->spans = sweep->kafka ? kafka_admin_list(sweep->kafka, prefix, err) : NULL;
    for (guint i = 0; sweep->spans && i < sweep->spans->len; i++) {
        struct kafka_span rest = *span_at(sweep, i);
        rest.start = sweep_mark(sweep, &rest);
        if (kind_of(sweep, &rest) == TOPIC_OF_JOBS &&
            !note_first(sweep, &rest, &sweep->pending_ms, err)) {
            return false;
        }
    }
    return sweep->spans != NULL;
}

/* Deletes the messages that are both older than `before_ms` and below `limit`. */
static bool trim(struct sweep *sweep, struct kafka_span *span, int64_t before_ms, int64_t limit,
                 struct error *err)
{
    int64_t start = span->start;
    int64_t offset = start;
    if ((start < limit && !kafka_admin_offset_at(sweep->kafka, span, before_ms, &offset, err)) ||
        !kafka_admin_trim(sweep->kafka, span, MIN(offset, limit), err)) {
        return false;
    }
    sweep->messages += span->start - start;
    return true;
}

/* Sets *oldest_ms to when the oldest message that is left was sent. */
static bool trim_jobs(struct sweep *sweep, int64_t before_ms, int64_t *oldest_ms, struct error *err)
{
    *oldest_ms = sweep->now_ms;
    for (guint i = 0; i < sweep->spans->len; i++) {
        struct kafka_span *span = span_at(sweep, i);
        if (kind_of(sweep, span) == TOPIC_OF_JOBS &&
            (!trim(sweep, span, before_ms, sweep_mark(sweep, span), err) ||
             !note_first(sweep, span, oldest_ms, err))) {
            return false;
        }
    }
    return true;
}

bool sweep_topics(struct sweep *sweep, struct error *err)
{
    if (!sweep->kafka) {
        return true;
    }
    const struct settings *settings = sweep->settings;
    int64_t expired_ms = sweep->now_ms - settings->kafka.retention_ms;
    int64_t oldest_ms;
    if (!trim_jobs(sweep, expired_ms, &oldest_ms, err)) {
        return false;
    }
    /*
     * A recovery needs the final event of every message that is left. That can be a whole retention
     * older than the message: so can a repeat of an id be, and a job that takes another's outputs.
     */
    int64_t unneeded_ms =
        MIN(expired_ms, oldest_ms - settings->retention_ms - objects_grace_ms(settings));
    for (guint i = 0; i < sweep->spans->len; i++) {
        struct kafka_span *span = span_at(sweep, i);
        enum topic_kind kind = kind_of(sweep, span);
        int64_t before_ms = kind == TOPIC_OF_REJECTS ? expired_ms : unneeded_ms;
        int64_t limit = kind == TOPIC_OF_CANCELS ? sweep_mark(sweep, span) : span->end;
        if (kind != TOPIC_OF_JOBS && kind != TOPIC_UNKNOWN &&
            !trim(sweep, span, before_ms, limit, err)) {
            return false;
        }
    }
    return true;
}
