/* Whether this process can do its work: it keeps checking Redis and, in a fleet, Kafka and S3. */
#pragma once

#include "state/catalog.h"

struct readiness;

/* Borrows everything. With a `catalog`, Redis also has to have been refilled with that. */
struct readiness *readiness_new(struct event_base *base, const struct settings *settings,
                                struct state *state, struct catalog *catalog, struct error *err);

/* Makes no more checks. Call it before the state is freed. Both accept NULL. */
void readiness_stop(struct readiness *readiness);

/* After the state and the catalog. */
void readiness_free(struct readiness *readiness);

/* The process's own reason not to be ready, which is static; or NULL if it has none any more. */
void readiness_set_obstacle(struct readiness *readiness, const char *cause);

/*
 * Answers from the last checks, leaving out the services in `ignored`, which is as "kafka,s3" or
 * NULL. An ERROR_UNAVAILABLE names each cause, in words that anyone may see.
 */
bool readiness_judge(const struct readiness *readiness, const char *ignored, struct error *err);
