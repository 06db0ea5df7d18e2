/* Moves events from the outbox in Redis to Kafka, each at least once. */
#pragma once

#include "lib/kafka/producer.h"
#include "state/state.h"

struct relay;

struct relay *relay_new(struct event_base *base, struct state *state,
                        struct kafka_producer *producer, const char *prefix);

/* There may be events. */
void relay_wake(struct relay *relay);

/* After the producer and the state, which end its calls. Accepts NULL. */
void relay_free(struct relay *relay);
