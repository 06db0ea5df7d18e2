/* Says, from what was seen of a command, whether its job failed and why. No I/O. */
#pragma once

#include "schemas/result.h"
#include "worker/sandbox/task.h"

struct observation {
    struct command_exit exit;
    struct sandbox_usage usage;
    bool was_killed_for_time;
};

struct judgement {
    enum reason reason;        /* REASON_NONE for success */
    int64_t exit_code, signal; /* or FIELD_NONE */
    char *message;             /* owned; may be NULL */
};

struct judgement judge_command(const struct job *job, const struct observation *seen);

/* Adds to the message. Fails the job with `reason`, unless that is none or it has failed already.
 */
PRINTF_LIKE(3)
void judgement_add(struct judgement *judgement, enum reason reason, const char *format, ...);
