#include "worker/run/verdict.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "lib/wire/keeper.h"

#include "lib/wire/message.h"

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

/* With exactly one core, most commands are busy all the time and could not use another. */
static bool was_short_of_cpu(const struct limits *limits, const struct sandbox_usage *usage)
{
    int64_t allowed_ms = limits->timeout_ms * limits->cpu_millis / 1000;
    return limits->cpu_millis != 1000 && usage->cpu_ms > allowed_ms * 9 / 10;
}

/* Names every limit that the command met. The first gives the reason. */
static void judge_limits(struct judgement *judgement, const struct limits *limits,
                         const struct observation *seen)
{
    if (seen->was_killed_for_time && seen->exit.signal == SIGKILL) {
        judgement_add(
            judgement, REASON_TIMEOUT, "ran longer than %s; raise limits.timeout%s",
            units_format_duration(limits->timeout_ms).text,
            was_short_of_cpu(limits, &seen->usage) ? ", or limits.cpu, all of which it used" : "");
    }
    if (seen->exit.disk_full) {
        judgement_add(judgement, REASON_DISK_FULL,
                      "filled its %s of disk, in bytes or in number of files; raise limits.disk",
                      units_format_size(limits->disk_bytes).text);
    }
    if (seen->usage.hit_process_limit) {
        judgement_add(
            judgement, REASON_TOO_MANY_PROCESSES,
            "wanted more than %" PRId64 " processes%s; raise limits.processes", limits->processes,
            limits->processes > PROCESSES_ALWAYS_GRANTED ? ", or than its worker can spare" : "");
    }
}

static void judge_failure(struct judgement *judgement, const struct job *job,
                          const struct observation *seen)
{
    const struct command_exit *exit = &seen->exit;
    if (exit->start_errno == START_NO_USER) {
        judgement_add(
            judgement, REASON_START_FAILED,
            "the template's USER is not in its /etc/passwd or /etc/group, or is above 65535");
    } else if (exit->start_errno == START_NO_FOLDER) {
        judgement_add(judgement, REASON_START_FAILED, "cannot enter the folder %s",
                      job->workdir ?: "/job");
    } else if (exit->start_errno) {
        const char *program = json_string_value(json_array_get(job->command, 0)) ?: "/bin/sh";
        judgement_add(judgement, REASON_START_FAILED, "cannot run %.300s: %s", program,
                      g_strerror(exit->start_errno));
        return;
    }
    judge_limits(judgement, &job->limits, seen);
    if (judgement->reason != REASON_NONE) {
        return;
    }
    if (exit->signal) {
        judgement_add(judgement, REASON_SIGNAL, "ended by signal %d (%s)", exit->signal,
                      sigdescr_np(exit->signal) ?: "real-time");
    } else {
        judgement_add(judgement, REASON_EXIT, "exited with status %d", exit->code);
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
