#include "cli/subject.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/member.h"
#include "lib/base/clock.h"
#include "schemas/job.h"

/* Shorter than the minute after which proxies tend to drop a silent connection. */
#define LONGEST_WAIT_MS (30 * SECOND_MS)

void subject_clear(struct subject *subject)
{
    api_reply_clear(&subject->reply);
}

static const struct {
    const char *noun, *route;
} kinds[] = {
    [SUBJECT_JOB] = {"job", "/v1/jobs"},
    [SUBJECT_PIPELINE] = {"pipeline", "/v1/pipelines"},
    [SUBJECT_BATCH] = {"batch", "/v1/batches"},
};

const char *subject_noun(const struct subject *subject)
{
    return kinds[subject->kind].noun;
}

char *subject_path(const struct subject *subject, const char *suffix, int64_t wait_ms)
{
    GString *path = g_string_new(kinds[subject->kind].route);
    if (subject->id) {
        g_string_append_printf(path, "/%s%s", subject->id, suffix);
    }
    bool is_brief = subject->kind == SUBJECT_PIPELINE && !subject->lists_jobs;
    g_string_append(path, is_brief ? "?jobs=false" : "");
    if (wait_ms > 0) {
        g_string_append_printf(path, "%cwait=%s", is_brief ? '&' : '?',
                               units_format_duration(wait_ms).text);
    }
    return g_string_free(path, false);
}

bool subject_refresh(struct api *api, struct subject *subject, int64_t wait_ms, struct error *err)
{
    /* An id that passes needs no escaping, in a URL or as a folder's name. */
    if (!text_rule_check(&job_ref_rule, subject->id, strlen(subject->id), err)) {
        return false;
    }
    g_autofree char *path = subject_path(subject, "", wait_ms);
    return api_call_patiently(api, "GET", path, NULL, &subject->reply, err);
}

bool subject_find(struct api *api, struct subject *subject, struct error *err)
{
    for (subject->kind = 0; subject->kind < G_N_ELEMENTS(kinds); subject->kind++) {
        if (subject_refresh(api, subject, 0, err)) {
            return true;
        }
        if (err->kind != ERROR_NOT_FOUND) {
            return false;
        }
    }
    return error_set(err, ERROR_NOT_FOUND, "no job or batch or pipeline has the id \"%s\"",
                     subject->id);
}

bool subject_change(struct api *api, struct subject *batch, const json_t *change, struct error *err)
{
    g_autofree char *path = subject_path(batch, "", 0);
    return api_call_patiently(api, "PUT", path, change, &batch->reply, err);
}

bool subject_attempts(struct api *api, const struct subject *job, struct api_reply *reply,
                      struct error *err)
{
    g_autofree char *path = g_strdup_printf("/v1/jobs/%s/attempts", job->id);
    return api_call_patiently(api, "GET", path, NULL, reply, err);
}

bool state_is_final(const json_t *described)
{
    static const char *const finals[] = {"succeeded", "failed", "cancelled", NULL};
    return g_strv_contains(finals, member_text(described, "state"));
}

bool subject_wait(struct api *api, struct subject *subject, int64_t deadline_ms, struct error *err)
{
    while (!state_is_final(subject->reply.json)) {
        int64_t left_ms = deadline_ms - clock_boot_ms();
        if (left_ms <= 0) {
            break;
        }
        if (!subject_refresh(api, subject, MIN(left_ms, LONGEST_WAIT_MS), err)) {
            return false;
        }
    }
    return true;
}

int failure_exit_status(const json_t *job)
{
    static const char *const commands_own[] = {"exit", "signal", "disk_full", "too_many_processes",
                                               NULL};
    const char *reason = member_text(job, "reason");
    int exit_code = (int)(member_number(job, "exit_code") & 0xff);
    if (g_strv_contains(commands_own, reason)) {
        int signal = (int)(member_number(job, "signal") & 0x7f);
        return signal > 0 ? EXIT_SIGNAL(signal) : exit_code ?: EXIT_FAILURE;
    }
    if (g_str_equal(reason, "timeout")) {
        return EXIT_TIMEOUT;
    }
    if (g_str_equal(reason, "out_of_memory")) {
        return EXIT_SIGNAL(SIGKILL);
    }
    if (g_str_equal(reason, "start_failed")) {
        const char *message = member_text(job, "message");
        bool missing = exit_code == EXIT_NO_SUCH_COMMAND || strstr(message, "not found") ||
                       strstr(message, "No such file");
        return missing ? EXIT_NO_SUCH_COMMAND : EXIT_CANNOT_START;
    }
    return EXIT_MAYFLY_FAILED;
}

int subject_exit_status(const struct subject *subject)
{
    const char *state = member_text(subject->reply.json, "state");
    if (g_str_equal(state, "succeeded")) {
        return EXIT_SUCCESS;
    }
    if (g_str_equal(state, "cancelled")) {
        return EXIT_CANCELLED;
    }
    return subject->kind == SUBJECT_JOB ? failure_exit_status(subject->reply.json) : EXIT_FAILURE;
}

int subject_fail(const struct error *err)
{
    cli_fail(err);
    return EXIT_MAYFLY_FAILED;
}
