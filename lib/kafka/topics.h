/* Making topics. Private to this folder. */
#pragma once

#include <librdkafka/rdkafka.h>

#include "lib/kafka/producer.h"

/*
 * Blocks until the topic exists and `client` knows its partitions, or until `deadline_ms` on
 * clock_boot_ms(). Safe on any thread.
 */
bool kafka_topic_ensure(rd_kafka_t *client, const struct kafka_settings *options, const char *name,
                        bool keep_forever, int64_t deadline_ms, struct error *err);
