/* Reads a Kafka message, which anyone with the right to produce may have written, as a job. */
#pragma once

#include "lib/kafka/consumer.h"
#include "state/admission.h"

/* `record` is the one that was last read from `partition`. A bad one gives an arrival with a fault.
 */
struct arrival arrival_read(const struct project *project,
                            const struct partition_position *position,
                            struct kafka_partition *partition, const struct kafka_record *record);

void arrival_clear(struct arrival *arrival);
