/* The records of a live sandbox's latest commands, which outlast its worker. */
#pragma once

#include <jansson.h>

#include "state/state.h"

#define COMMANDS_KEPT 1000

/* `records` is an object of them, by id. Each replaces what was there. */
void state_commands_note(struct state *state, const char *sandbox, json_t *records,
                         redis_done *done, void *context);

/* The reply lists them by id, each as JSON: all, or if `id` is not 0 that one. */
void state_commands(struct state *state, const char *sandbox, int64_t id, redis_done *done,
                    void *context);
