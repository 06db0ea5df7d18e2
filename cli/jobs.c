#include <string.h>

#include "cli/commands.h"
#include "cli/listing.h"
#include "cli/member.h"
#include "cli/options.h"
#include "cli/report.h"
#include "cli/terminal.h"
#include "lib/base/cleanup.h"

#define DEFAULT_LIMIT 50

struct widths {
    int id, state, queue;
};

static struct widths measure(const json_t *jobs)
{
    struct widths widths = {(int)strlen("ID"), (int)strlen("STATE"), (int)strlen("QUEUE")};
    size_t index;
    const json_t *job;
    json_array_foreach (jobs, index, job) {
        g_autofree char *state = report_state(job);
        widths.id = MAX(widths.id, (int)strlen(member_text(job, "id")));
        widths.state = MAX(widths.state, (int)strlen(state));
        widths.queue = MAX(widths.queue, (int)strlen(member_text(job, "queue")));
    }
    return widths;
}

/* Labels come last: they alone can hold text whose width is not its length. */
static void print_row(struct widths widths, const char *id, const char *state, const char *queue,
                      const char *created, const char *labels)
{
    g_autofree char *row =
        g_strdup_printf("%-*s  %-*s  %-*s  %-24s  %s", widths.id, id, widths.state, state,
                        widths.queue, queue, created, labels);
    terminal_line("%s", g_strchomp(row));
}

static void print_table(const json_t *jobs)
{
    struct widths widths = measure(jobs);
    print_row(widths, "ID", "STATE", "QUEUE", "CREATED", "LABELS");
    size_t index;
    const json_t *job;
    json_array_foreach (jobs, index, job) {
        g_autofree char *state = report_state(job);
        g_autofree char *labels = report_labels(job);
        print_row(widths, member_text(job, "id"), state, member_text(job, "queue"),
                  member_text(job, "created_at"), labels);
    }
}

static int list(const GString *filter, int limit, bool as_json)
{
    if (limit < 0) {
        cli_note("--limit must be 0 or more");
        return EXIT_USAGE;
    }
    struct error err;
    CLEANUP(api_drop) struct api *api = api_new(&err);
    json_auto_t *jobs = api ? listing_fetch(api, filter, (size_t)limit ?: SIZE_MAX, &err) : NULL;
    if (!jobs) {
        return cli_fail(&err);
    }
    if (as_json) {
        json_auto_t *listing = json_pack("{sO}", "jobs", jobs);
        terminal_json(listing);
    } else {
        print_table(jobs);
    }
    return EXIT_SUCCESS;
}

int command_jobs(int argc, char **argv)
{
    g_autofree char *state = NULL;
    g_autofree char *queue = NULL;
    g_autofree char *batch = NULL;
    g_auto(GStrv) labels = NULL;
    int limit = DEFAULT_LIMIT;
    gboolean as_json = false;
    const GOptionEntry options[] = {
        OPTION_TEXT("state", 0, &state, "STATE", "queued, running, succeeded, failed or cancelled"),
        OPTION_TEXT("queue", 0, &queue, "NAME", "Only this queue's jobs"),
        OPTION_TEXT("batch", 0, &batch, "ID", "Only this batch's jobs"),
        OPTION_LIST("label", 'l', &labels, "KEY=VALUE", "Only jobs with this label; repeatable"),
        {"limit", 0, 0, G_OPTION_ARG_INT, &limit,
         "At most this many, or 0 for all (default: " G_STRINGIFY(DEFAULT_LIMIT) ")", "N"},
        OPTION_JSON(&as_json),
        {0},
    };
    const struct syntax syntax = {.summary = "Lists jobs, newest first.", .options = options};
    if (!cli_parse(&syntax, &argc, argv)) {
        return EXIT_USAGE;
    }
    g_autoptr(GString) filter = g_string_new("");
    listing_filter(filter, "state", state);
    listing_filter(filter, "queue", queue);
    listing_filter(filter, "batch", batch);
    for (char **label = labels; label && *label; label++) {
        listing_filter(filter, "label", *label);
    }
    return list(filter, limit, as_json);
}
