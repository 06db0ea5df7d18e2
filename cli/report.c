#include "cli/report.h"

#include <inttypes.h>
#include <stdio.h>

#include "cli/columns.h"
#include "cli/member.h"
#include "cli/progress.h"
#include "cli/terminal.h"
#include "lib/base/units.h"

char *report_state(const json_t *described)
{
    const char *state = member_text(described, "state");
    const char *reason = member_text(described, "reason");
    int64_t number = member_number(described, g_str_equal(reason, "exit") ? "exit_code" : reason);
    if (number != 0) {
        return g_strdup_printf("%s (%s %" PRId64 ")", state, reason, number);
    }
    return *reason ? g_strdup_printf("%s (%s)", state, reason) : g_strdup(state);
}

char *report_attempt(const json_t *attempt)
{
    g_autofree char *state = report_state(attempt);
    /* The message of a plain exit only says the status again. */
    bool exited = g_str_equal(member_text(attempt, "reason"), "exit");
    const char *message = exited ? "" : member_text(attempt, "message");
    return g_strdup_printf("attempt %" PRId64 " %s%s%s", member_number(attempt, "attempt"), state,
                           *message ? ": " : "", message);
}

char *report_labels(const json_t *job)
{
    GString *text = g_string_new("");
    const char *name;
    json_t *value;
    json_object_foreach (json_object_get(job, "labels"), name, value) {
        g_string_append_printf(text, "%s%s=%s", text->len > 0 ? ", " : "", name,
                               json_string_value(value) ?: "");
    }
    return g_string_free(text, false);
}

char *report_progress(const json_t *job)
{
    const json_t *progress = json_object_get(job, "progress");
    const json_t *fraction = json_object_get(progress, "fraction");
    GString *text = g_string_new("");
    if (json_is_number(fraction)) {
        g_string_printf(text, "%d%% ",
                        (int)(100 * CLAMP(json_number_value(fraction), 0, 1) + 1e-9));
    }
    g_string_append(text, member_text(progress, "message"));
    return g_strchomp(g_string_free(text, false));
}

char *report_counts(const json_t *group, bool with_bar)
{
    const json_t *counts = json_object_get(group, "counts");
    int64_t total = member_number(group, "total");
    int64_t done = member_number(counts, "succeeded") + member_number(counts, "failed") +
                   member_number(counts, "cancelled");
    GString *text = g_string_new("");
    if (with_bar && total > 0) {
        progress_append_bar(text, (double)done / (double)total);
    }
    g_string_append_printf(text, "%" PRId64 " of %" PRId64 "%s done", done, total,
                           g_str_equal(member_text(group, "intake"), "open") ? "+" : "");
    static const char *const states[] = {"running", "failed", "cancelled"};
    for (size_t i = 0; i < G_N_ELEMENTS(states); i++) {
        if (member_number(counts, states[i]) > 0) {
            g_string_append_printf(text, ", %" PRId64 " %s", member_number(counts, states[i]),
                                   states[i]);
        }
    }
    return g_string_free(text, false);
}

char *report_step_counts(const json_t *step, bool with_bar)
{
    bool has_items = json_is_true(json_object_get(step, "fan_out")) &&
                     json_is_integer(json_object_get(step, "total"));
    return has_items ? report_counts(step, with_bar) : g_strdup("");
}

void report_row(const char *name, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *value = g_strdup_vprintf(format, args);
    va_end(args);
    g_auto(GStrv) lines = g_strsplit(g_strchomp(value), "\n", -1);
    for (char **line = lines; *line; line++) {
        terminal_line("%-10s %s", line == lines ? name : "", g_strchomp(*line));
    }
}

static void print_usage(const json_t *usage)
{
    report_row("usage", "%.3fs, %.3fs of CPU, %s of memory",
               (double)member_number(usage, "wall_ms") / SECOND_MS,
               (double)member_number(usage, "cpu_ms") / SECOND_MS,
               units_round_size(member_number(usage, "peak_memory_bytes")).text);
}

static void print_outputs(const json_t *outputs)
{
    size_t index;
    const json_t *output;
    json_array_foreach (outputs, index, output) {
        terminal_line("%-10s %s (%s)", index == 0 ? "outputs" : "", member_text(output, "path"),
                      units_round_size(member_number(output, "size")).text);
    }
}

static void print_lanes(json_t *lanes)
{
    const char *heading = "lanes";
    const char *name;
    json_t *lane;
    json_object_foreach (lanes, name, lane) {
        g_autofree char *state = report_state(lane);
        report_row(heading, "%s: %s after %.3fs", name, state,
                   (double)member_number(lane, "wall_ms") / SECOND_MS);
        heading = "";
    }
}

static void print_result(GBytes *job)
{
    struct span span;
    if (member_find_text(job, "result", &span)) {
        g_autofree char *value = g_strstrip(g_strndup(span.start, (size_t)(span.end - span.start)));
        report_row("result", "%s", g_str_equal(value, "null") ? "" : value);
    }
}

static void print_job(const struct api_reply *reply)
{
    const json_t *job = reply->json;
    g_autofree char *labels = report_labels(job);
    report_row("message", "%s", member_text(job, "message"));
    g_autofree char *progress = report_progress(job);
    report_row("progress", "%s", progress);
    if (member_number(job, "attempt") > 1) {
        report_row("attempt", "%" PRId64, member_number(job, "attempt"));
    }
    report_row("queue", "%s", member_text(job, "queue"));
    report_row("labels", "%s", labels);
    report_row("created", "%s", member_text(job, "created_at"));
    report_row("due", "%s", member_text(job, "due_at"));
    report_row("started", "%s", member_text(job, "started_at"));
    report_row("finished", "%s", member_text(job, "finished_at"));
    if (state_is_final(job)) {
        print_usage(json_object_get(job, "usage"));
    }
    print_lanes(json_object_get(job, "lanes"));
    print_outputs(json_object_get(job, "outputs"));
    print_result(reply->text);
    report_row("stdout", "%s", member_text(job, "stdout"));
    report_row("stderr", "%s", member_text(job, "stderr"));
}

static char *describe_items(const json_t *step)
{
    return report_step_counts(step, false);
}

static char *describe_needs(const json_t *step)
{
    GString *text = g_string_new("");
    size_t index;
    const json_t *name;
    json_array_foreach (json_object_get(step, "needs"), index, name) {
        g_string_append_printf(text, "%s%s", index > 0 ? ", " : "", json_string_value(name) ?: "");
    }
    return g_string_free(text, false);
}

static void print_pipeline(const json_t *pipeline)
{
    static const struct column columns[] = {
        {"STEP", .member = "name"},
        {"STATE", .describe = report_state},
        {"ITEMS", .describe = describe_items},
        {"NEEDS", .describe = describe_needs},
        {0},
    };
    g_autofree char *labels = report_labels(pipeline);
    report_row("message", "%s", member_text(pipeline, "message"));
    report_row("labels", "%s", labels);
    report_row("created", "%s", member_text(pipeline, "created_at"));
    report_row("finished", "%s", member_text(pipeline, "finished_at"));
    json_auto_t *rows = json_array();
    const char *name;
    json_t *step;
    json_object_foreach (json_object_get(pipeline, "steps"), name, step) {
        json_t *row = json_pack("{ss}", "name", name);
        json_object_update_missing(row, step);
        json_array_append_new(rows, row);
    }
    putchar('\n');
    columns_print(columns, rows);
}

static void print_batch(const json_t *batch)
{
    const char *intake = member_text(batch, "intake");
    report_row("intake", "%s",
               g_str_equal(intake, "open") ? "open: it is being submitted, or that was interrupted"
               : g_str_equal(intake, "stopped") ? "stopped: it was cancelled while being submitted"
                                                : "");
    report_row("total", "%" PRId64, member_number(batch, "total"));
    const char *state;
    json_t *count;
    json_object_foreach (json_object_get(batch, "counts"), state, count) {
        if (json_integer_value(count) > 0) {
            report_row(state, "%" JSON_INTEGER_FORMAT, json_integer_value(count));
        }
    }
}

void report_print_earlier(const json_t *job, const json_t *attempts)
{
    const char *name = "earlier";
    size_t index;
    const json_t *attempt;
    json_array_foreach (attempts, index, attempt) {
        bool is_shown = member_number(attempt, "attempt") == member_number(job, "attempt") &&
                        g_str_equal(member_text(attempt, "state"), member_text(job, "state")) &&
                        g_str_equal(member_text(attempt, "reason"), member_text(job, "reason"));
        if (!is_shown) {
            g_autofree char *ending = report_attempt(attempt);
            terminal_line("%-10s %s  %s", name, member_text(attempt, "finished_at"), ending);
            name = "";
        }
    }
}

void report_print(const struct subject *subject, bool as_json)
{
    if (as_json) {
        g_autofree char *text = g_strdup(g_bytes_get_data(subject->reply.text, NULL));
        puts(g_strchomp(text));
        return;
    }
    g_autofree char *state = report_state(subject->reply.json);
    report_row(subject_noun(subject), "%s", subject->id);
    report_row("state", "%s", state);
    if (subject->kind == SUBJECT_BATCH) {
        print_batch(subject->reply.json);
    } else if (subject->kind == SUBJECT_PIPELINE) {
        print_pipeline(subject->reply.json);
    } else {
        print_job(&subject->reply);
    }
}
