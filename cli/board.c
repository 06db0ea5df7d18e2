#include "cli/board.h"

#include <stdio.h>
#include <string.h>

#include "cli/member.h"
#include "cli/progress.h"
#include "cli/report.h"
#include "cli/terminal.h"
#include "lib/base/cleanup.h"
#include "lib/base/clock.h"
#include "lib/base/units.h"

#define LOOK_MS 500

/* Off a terminal, the least time between two lines about one thing in one state. */
#define REPEAT_MS (5 * SECOND_MS)

/* Each step whose own progress is shown costs a request for each look. */
#define MAX_STEPS_ASKED 16

struct row {
    char *name, *state, *detail;
    bool is_running;
};

struct board {
    bool is_terminal;
    GArray *rows;
    int drawn_lines;
    json_t *printed; /* a row's name: [its state, its detail, when they were printed] */
};

static void row_clear(void *pointer)
{
    struct row *row = pointer;
    g_free(row->name);
    g_free(row->state);
    g_free(row->detail);
}

/* Takes the detail. */
static void add_row(struct board *board, const char *name, const json_t *described, char *detail)
{
    struct row row = {g_strdup(name), report_state(described), detail,
                      g_str_equal(member_text(described, "state"), "running")};
    g_array_append_val(board->rows, row);
}

/* The progress is an extra, so a failure to get it is passed over. */
static char *ask_progress(struct api *api, const json_t *step)
{
    CLEANUP(subject_clear) struct subject job = {.id = member_text(step, "batch")};
    subject_refresh(api, &job, 0, &(struct error){0});
    return report_progress(job.reply.json);
}

static void gather_rows(struct board *board, struct api *api, const struct subject *subject)
{
    const json_t *described = subject->reply.json;
    g_array_set_size(board->rows, 0);
    if (subject->kind != SUBJECT_PIPELINE) {
        add_row(board, subject->id, described,
                subject->kind == SUBJECT_JOB ? report_progress(described)
                                             : report_counts(described, board->is_terminal));
    }
    int asked = 0;
    const char *name;
    json_t *step;
    json_object_foreach (json_object_get(described, "steps"), name, step) {
        bool asks = g_str_equal(member_text(step, "state"), "running") &&
                    !json_is_true(json_object_get(step, "fan_out")) && asked++ < MAX_STEPS_ASKED;
        add_row(board, name, step,
                asks ? ask_progress(api, step) : report_step_counts(step, board->is_terminal));
    }
}

static void erase(struct board *board, GString *text)
{
    if (board->drawn_lines > 0) {
        g_string_append_printf(text, "\r\033[%dA\033[J", board->drawn_lines);
    }
    board->drawn_lines = 0;
}

/* What has scrolled off cannot be erased. So when the rows do not fit, the running ones stay. */
static void draw(struct board *board)
{
    const struct row *first = (const struct row *)board->rows->data;
    const struct row *end = first + board->rows->len;
    int room = MAX(progress_screen().lines - 2, 1);
    int room_for_idle = room;
    int width = 0;
    for (const struct row *row = first; row < end; row++) {
        room_for_idle -= row->is_running;
        width = MAX(width, (int)strlen(row->name));
    }
    g_autoptr(GString) text = g_string_new("");
    erase(board, text);
    for (const struct row *row = first; row < end && board->drawn_lines < room; row++) {
        if (row->is_running || room_for_idle-- > 0) {
            g_autofree char *line =
                g_strdup_printf("%-*s  %-9s  %s", width, row->name, row->state, row->detail);
            g_autofree char *fitted = progress_fit(g_strchomp(line));
            g_string_append_printf(text, "%s\n", fitted);
            board->drawn_lines++;
        }
    }
    if (board->drawn_lines < end - first) {
        g_string_append_printf(text, "and %td more\n", end - first - board->drawn_lines++);
    }
    fputs(text->str, stderr);
}

/* A job's or a batch's state is not news, since the command ends by showing it. */
static void print_news(struct board *board, const struct row *row, bool is_step)
{
    const json_t *last = json_object_get(board->printed, row->name);
    int64_t now_ms = clock_boot_ms();
    const char *last_state = json_string_value(json_array_get(last, 0)) ?: "queued";
    const char *last_detail = json_string_value(json_array_get(last, 1)) ?: "";
    bool has_moved = *row->detail && !g_str_equal(row->detail, last_detail) &&
                     ((is_step && last && !*last_detail) ||
                      (last && now_ms - json_integer_value(json_array_get(last, 2)) >= REPEAT_MS));
    bool is_news = has_moved || (is_step && !g_str_equal(row->state, last_state));
    if (is_news) {
        g_autofree char *line = g_strdup_printf("%s: %s%s%s", row->name, row->state,
                                                *row->detail ? ", " : "", row->detail);
        g_autofree char *clean = terminal_clean(line);
        fprintf(stderr, "%s\n", clean);
    }
    if (is_news || !last) {
        json_object_set_new(board->printed, row->name,
                            json_pack("[ssI]", row->state, is_news || is_step ? row->detail : "",
                                      (json_int_t)now_ms));
    }
}

static void show(struct board *board, struct api *api, const struct subject *subject)
{
    gather_rows(board, api, subject);
    if (board->is_terminal) {
        draw(board);
        return;
    }
    for (guint i = 0; i < board->rows->len; i++) {
        print_news(board, &g_array_index(board->rows, struct row, i),
                   subject->kind == SUBJECT_PIPELINE);
    }
}

static bool follow(struct board *board, struct api *api, struct subject *subject,
                   int64_t deadline_ms, struct error *err)
{
    while (!state_is_final(subject->reply.json) && clock_boot_ms() < deadline_ms) {
        if (!subject_wait(api, subject, MIN(deadline_ms, clock_boot_ms() + LOOK_MS), err)) {
            return false;
        }
        show(board, api, subject);
    }
    return true;
}

bool board_follow(struct api *api, struct subject *subject, int64_t deadline_ms, struct error *err)
{
    g_autoptr(GArray) rows = g_array_new(false, false, sizeof(struct row));
    g_array_set_clear_func(rows, row_clear);
    json_auto_t *printed = json_object();
    struct board board = {.is_terminal = isatty(STDERR_FILENO), .rows = rows, .printed = printed};
    /* The ids of a pipeline's jobs can be megabytes, so they are asked for once, at the end. */
    bool lists_jobs = subject->lists_jobs && subject->kind == SUBJECT_PIPELINE;
    subject->lists_jobs = false;
    bool is_followed = follow(&board, api, subject, deadline_ms, err);
    subject->lists_jobs = lists_jobs;
    g_autoptr(GString) text = g_string_new("");
    erase(&board, text);
    fputs(text->str, stderr);
    return is_followed && (!lists_jobs || subject_refresh(api, subject, 0, err));
}
