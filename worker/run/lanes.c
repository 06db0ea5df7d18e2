/* What is particular to a run whose commands are lanes. */
#include <signal.h>
#include <string.h>

#include "lib/base/clock.h"
#include "lib/wire/message.h"
#include "schemas/lane.h"
#include "worker/run/steps.h"

/* The job's own log breaks a longer line, so that none is held back without bound. */
#define LINE_BYTES (8 * KIB)
#define LINE_MARK " | "

/* What a shell exits with when its child was killed. */
#define KILLED_CHILD_STATUS (128 + SIGKILL)

struct job lane_as_job(const struct job *job, const char *name)
{
    struct job_lane lane = job_lane(json_object_get(job->lanes, name));
    struct job own = *job;
    own.command = lane.command;
    own.standard_input.text = lane.standard_input;
    own.env = json_pack("{ss ss ss+}", "MAYFLY_LANE", name, "HOME", LANE_HOME, "USER",
                        LANE_USER_PREFIX, name);
    json_object_update(own.env, job->env);
    json_object_update(own.env, lane.env);
    own.secrets = json_array();
    json_array_extend(own.secrets, job->secrets);
    json_array_extend(own.secrets, lane.secrets);
    return own;
}

/* An open line starts with the lane's name and the mark. */
static size_t lead_of(const struct run_command *lane)
{
    return strlen(lane->lane) + strlen(LINE_MARK);
}

static void close_line(GString *line, size_t lead, GString *lines)
{
    g_string_append_c(line, '\n');
    g_string_append_len(lines, line->str, (gssize)line->len);
    g_string_truncate(line, lead);
}

/* A line is not broken inside a character. */
static bool is_full_before(size_t length, char byte)
{
    return length >= LINE_BYTES + ((byte & 0xc0) == 0x80 ? 3 : 0);
}

void lane_log(struct run_command *lane, enum log_stream stream, const char *data, size_t size)
{
    GString *line = lane->open_lines[stream] =
        lane->open_lines[stream] ?: g_string_append(g_string_new(lane->lane), LINE_MARK);
    size_t lead = lead_of(lane);
    g_autoptr(GString) lines = g_string_new("");
    for (size_t i = 0; i < size; i++) {
        if (data[i] == '\n' || is_full_before(line->len - lead, data[i])) {
            close_line(line, lead, lines);
        }
        if (data[i] != '\n') {
            g_string_append_c(line, data[i]);
        }
    }
    run_log(lane->run, lane, stream, data, size);
    if (lines->len > 0) {
        run_log(lane->run, NULL, stream, lines->str, lines->len);
    }
}

void lane_note_exit(struct run_command *lane, const struct command_exit *exit)
{
    struct run *run = lane->run;
    lane->rank = run->command_count - run->commands_left;
    lane->was_cancelled = run->ending.was_cancelled;
    lane->wall_ms = clock_boot_ms() - run->started_ms;
    lane->seen = (struct observation){*exit, .was_killed_for_time = run->seen.was_killed_for_time};
    run->seen.exit.nothing_to_collect |= exit->has_collapsed;
    /* The disk had no room for its folder. */
    if (exit->start_errno == ENOSPC) {
        lane->seen.exit = (struct command_exit){.code = 1, .disk_full = true};
    }
    for (enum log_stream stream = 0; stream < LOG_STREAMS; stream++) {
        if (lane->open_lines[stream] && lane->open_lines[stream]->len > lead_of(lane)) {
            g_autoptr(GString) last = g_string_new("");
            close_line(lane->open_lines[stream], lead_of(lane), last);
            run_log(run, NULL, stream, last->str, last->len);
        }
    }
}

static void judge_lane(struct run_command *lane)
{
    const struct run *run = lane->run;
    const struct command_exit *exit = &lane->seen.exit;
    lane->seen.usage = run->seen.usage;
    /* The kernel counts its kills for the whole sandbox. */
    if (exit->signal != SIGKILL && exit->code != KILLED_CHILD_STATUS) {
        lane->seen.usage.oom_kills = 0;
    }
    struct job own = *run->job;
    own.command = job_lane(json_object_get(own.lanes, lane->lane)).command;
    lane->judgement = judge_command(&own, &lane->seen);
}

static void blame(struct judgement *job, const struct run_command *lane)
{
    const struct judgement *own = &lane->judgement;
    if (job->reason == REASON_NONE) {
        job->exit_code = own->exit_code;
        job->signal = own->signal;
    }
    judgement_add(job, own->reason, "lane %s: %s", lane->lane, own->message);
}

struct judgement lanes_judge(struct run *run)
{
    const struct run_command *by_end[LANES_MAX] = {0};
    for (size_t i = 0; i < run->command_count; i++) {
        judge_lane(&run->commands[i]);
        by_end[run->commands[i].rank] = &run->commands[i];
    }
    /* What the run itself has seen is a command that exited with 0, and the sandbox's usage. */
    struct judgement judgement = judge_command(run->job, &run->seen);
    for (size_t rank = 0; rank < LANES_MAX; rank++) {
        enum reason reason = by_end[rank] ? by_end[rank]->judgement.reason : REASON_NONE;
        if (reason != REASON_NONE && reason != REASON_OUT_OF_MEMORY) {
            blame(&judgement, by_end[rank]);
        }
    }
    return judgement;
}

static json_t *describe_lane(const struct run_command *lane)
{
    const struct judgement *judgement = &lane->judgement;
    struct lane_result result = {
        .state = lane->was_cancelled                ? JOB_CANCELLED
                 : judgement->reason == REASON_NONE ? JOB_SUCCEEDED
                                                    : JOB_FAILED,
        .reason = lane->was_cancelled ? REASON_NONE : judgement->reason,
        .exit_code = judgement->exit_code,
        .signal = judgement->signal,
        .message = judgement->message,
        .wall_ms = lane->wall_ms,
    };
    GBytes *tails[LOG_STREAMS] = {0};
    for (size_t stream = 0; stream < LOG_STREAMS; stream++) {
        if (lane->logs[stream]) {
            result.logs.streams[stream] = job_log_extent(lane->logs[stream]);
            tails[stream] = job_log_tail(lane->logs[stream]);
        }
    }
    return lane_result_write(result, tails);
}

json_t *lanes_describe(const struct run *run)
{
    json_t *lanes = run->commands && run->job->lanes ? json_object() : NULL;
    for (size_t i = 0; lanes && i < run->command_count; i++) {
        json_object_set_new(lanes, run->commands[i].lane, describe_lane(&run->commands[i]));
    }
    return lanes;
}
