#include "worker/run/verdict.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

void judgement_add(struct judgement *judgement, enum reason reason, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *raw = g_strdup_vprintf(format, args);
    va_end(args);
    g_autofree char *text = g_utf8_make_valid(raw, -1);
    g_autofree char *earlier = judgement->message;
    judgement->message = g_strconcat(earlier ?: "", earlier ? "; " : "", text, NULL);
    judgement->reason = judgement->reason == REASON_NONE ? reason : judgement->reason;
}

static void judge_failure(struct judgement *judgement, const struct job *job,
                          const struct observation *seen)
{
    const struct limits *limits = &job->limits;
    const struct command_exit *exit = &seen->exit;
    if (exit->start_errno) {
        const char *program = json_string_value(json_array_get(job->command, 0)) ?: "/bin/sh";
        judgement_add(judgement, REASON_START_FAILED, "cannot run %.300s: %s", program,
                      g_strerror(exit->start_errno));
    } else if (seen->was_killed_for_time && exit->signal == SIGKILL) {
        judgement_add(judgement, REASON_TIMEOUT, "ran longer than %s; raise limits.timeout",
                      units_format_duration(limits->timeout_ms).text);
    } else if (exit->disk_full) {
        judgement_add(judgement, REASON_DISK_FULL, "filled its %s of disk; raise limits.disk",
                      units_format_size(limits->disk_bytes).text);
    } else if (exit->signal) {
        judgement_add(judgement, REASON_SIGNAL, "ended by signal %d (%s)", exit->signal,
                      sigdescr_np(exit->signal) ?: "real-time");
    } else {
        judgement_add(judgement, REASON_EXIT, "exited with status %d", exit->code);
    }
    if (seen->usage.hit_process_limit) {
        judgement_add(judgement, REASON_NONE,
                      "wanted more than %" PRId64 " processes; raise limits.processes",
                      limits->processes);
    }
}

struct judgement judge_command(const struct job *job, const struct observation *seen)
{
    const struct command_exit *exit = &seen->exit;
    struct judgement judgement = {REASON_NONE, FIELD_NONE, FIELD_NONE, NULL};
    if (seen->usage.oom_kills > 0) {
        /* Whatever the command made of it: a shell often goes on, and exits with 0. */
        judgement_add(&judgement, REASON_OUT_OF_MEMORY, "used more than %s; raise limits.memory",
                      units_format_size(job->limits.memory_bytes).text);
        return judgement;
    }
    if (!exit->start_errno) {
        judgement.exit_code = exit->signal ? FIELD_NONE : exit->code;
        judgement.signal = exit->signal ?: FIELD_NONE;
    }
    if (judgement.exit_code != 0) {
        judge_failure(&judgement, job, seen);
    }
    return judgement;
}
