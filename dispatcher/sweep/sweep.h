/*
 * One sweep, on one thread. Whatever it finds to be dead stays dead, so sweeps may overlap, and one
 * may end at any point.
 */
#pragma once

#include "lib/blob/blob.h"
#include "lib/kafka/admin.h"
#include "state/blocking.h"

struct sweep {
    const struct settings *settings;
    struct blob_store *store;
    const atomic_bool *is_stopping;
    struct blocking *redis;
    GStrv projects; /* deleted ones too */

    /* What sweep_take_marks() finds. */
    int64_t now_ms;     /* on Redis's clock, when the marks were true */
    GHashTable *marks;  /* for sweep_mark() */
    int64_t pending_ms; /* when the oldest unfinished job was sent; at most now_ms */

    /* What sweep_survey_topics() finds. */
    struct kafka_admin *kafka;
    GArray *spans;

    int64_t messages, objects; /* deleted so far */
};

/* Takes seconds, to be sure of marks that neither a restart of Redis nor its loss can take back. */
bool sweep_take_marks(struct sweep *sweep, struct error *err);

/* Every message of the span before this offset is done with. */
int64_t sweep_mark(const struct sweep *sweep, const struct kafka_span *span);

/* Moves pending_ms back to the oldest unfinished job in Kafka. */
bool sweep_survey_topics(struct sweep *sweep, struct error *err);

/* These delete, and need the marks and, if there is a Kafka, the survey. */
bool sweep_topics(struct sweep *sweep, struct error *err);
bool sweep_attempts(struct sweep *sweep, struct error *err);
bool sweep_drafts(struct sweep *sweep, struct error *err);
bool sweep_blobs(struct sweep *sweep, struct error *err);

/* For sweep_blobs(): also adds the digests of the remaining templates' layers to the set. */
bool sweep_templates(struct sweep *sweep, const char *project, GHashTable *layers,
                     struct error *err);

/* Fails once the dispatcher is stopping. */
static inline bool sweep_may_go_on(const struct sweep *sweep, struct error *err)
{
    return !*sweep->is_stopping || error_set(err, ERROR_UNAVAILABLE, "stopping");
}
