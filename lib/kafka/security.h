/* TLS and SASL for Kafka, and what to do when they fail. Private to this folder. */
#pragma once

#include <librdkafka/rdkafka.h>

#include "config/settings.h"

/* *chain_fd, unless it stays negative, must be kept open until the client has been made. */
bool kafka_secure(rd_kafka_conf_t *conf, const struct kafka_settings *settings, int *chain_fd,
                  struct error *err);

/*
 * Words a failure to connect, with the settings that can mend it. It is an ERROR_SYSTEM if waiting
 * will not help. False, and `err` is untouched, if the failure has nothing to do with security.
 */
bool kafka_explain(const struct kafka_settings *settings, const char *reason, struct error *err);
