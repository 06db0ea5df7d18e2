/* Admits jobs from the Kafka partitions that the consumer group gives this worker. */
#pragma once

#include "worker/services.h"

struct intake;

/* `admitting` fires when jobs are sent to Redis, so that a claim can travel right behind them. */
struct intake *intake_new(const struct worker_services *services, void (*admitting)(void *context),
                          void *context, struct error *err);

/* Leaves the group. Calls to Redis that are under way end by themselves. Accepts NULL. */
void intake_free(struct intake *intake);

/* Asks again for the partitions that were told to pause. */
void intake_resume(struct intake *intake);

/* Asks again for every partition, since Redis may have come back with older offsets. */
void intake_resync(struct intake *intake);

void intake_find_topics(struct intake *intake);
