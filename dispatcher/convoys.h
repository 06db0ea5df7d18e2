/*
 * Single jobs that are submitted at the same time travel as one delivery, which costs Redis and
 * Kafka little more than one of them would. A job that has no company waits for none.
 */
#pragma once

#include "dispatcher/delivery.h"

struct convoys *convoys_new(struct services *services);

/* From here on no job waits, so all end as Kafka and Redis are closed. Free it after those. */
void convoys_stop(struct convoys *convoys);
void convoys_free(struct convoys *convoys);

/* As delivery_start(), for one job that is no retry. Another's refusal does not touch it. */
void convoys_take(struct convoys *convoys, const char *project, struct submission *job,
                  delivery_done *done, void *context);
