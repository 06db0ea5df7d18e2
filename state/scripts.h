/* The Lua scripts, and how to call one. For this folder only. */
#pragma once

#include "state/admission.h"
#include "state/attempts.h"

enum script {
    SCRIPT_ADMIT,
    SCRIPT_ATTEMPTS_READ,
    SCRIPT_BATCH_READ,
    SCRIPT_CANCEL,
    SCRIPT_CLAIM,
    SCRIPT_CONFIRM,
    SCRIPT_FINISH,
    SCRIPT_FLEET_READ,
    SCRIPT_FOUND,
    SCRIPT_IN_USE,
    SCRIPT_JOB_READ,
    SCRIPT_LIST,
    SCRIPT_LOG_APPEND,
    SCRIPT_LOG_READ,
    SCRIPT_MARKS,
    SCRIPT_OUTBOX_TAKE,
    SCRIPT_OWNER,
    SCRIPT_PAUSE,
    SCRIPT_PREPARE,
    SCRIPT_PROBE,
    SCRIPT_REJOIN,
    SCRIPT_RENEW,
    SCRIPT_RESERVE,
    SCRIPT_RESTORE,
    SCRIPT_SWEEP_TURN,
    SCRIPT_UPKEEP,
    SCRIPT_WITHDRAW,
    SCRIPT_COUNT,
};

/* The script together with the modules that it needs, to be freed. */
char *script_source(enum script script);

/* The words that every script starts with. Add the script's own, then pass them to state_run(). */
GPtrArray *state_words(const struct state *state);
void state_add_size(GPtrArray *words, struct size size);
void state_add_submission(GPtrArray *words, const struct submission *job);
void state_add_attempt(GPtrArray *words, struct attempt attempt);

void state_run(struct state *state, enum script script, GPtrArray *words, redis_done *done,
               void *context);
