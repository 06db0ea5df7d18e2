#include "cli/commands.h"
#include "cli/listing.h"
#include "cli/report.h"
#include "lib/base/cleanup.h"

#define PROGRESS_CHARACTERS 40

static char *describe_state(const json_t *job)
{
    g_autofree char *progress = report_progress(job);
    g_autofree char *start =
        g_utf8_substring(progress, 0, MIN(g_utf8_strlen(progress, -1), PROGRESS_CHARACTERS));
    return *start ? g_strdup_printf("running (%s)", start) : report_state(job);
}

static const struct column job_columns[] = {
    {"ID", .member = "id"},
    {"STATE", .describe = describe_state},
    {"QUEUE", .member = "queue"},
    {"CREATED", .member = "created_at"},
    {"LABELS", .describe = report_labels},
    {0},
};

static const struct column pipeline_columns[] = {
    {"ID", .member = "id"},
    {"STATE", .describe = report_state},
    {"CREATED", .member = "created_at"},
    {"FINISHED", .member = "finished_at"},
    {"LABELS", .describe = report_labels},
    {0},
};

int command_jobs(int argc, char **argv)
{
    CLEANUP(selection_clear) struct selection selection = {0};
    g_autofree char *batch = NULL;
    int limit = LISTING_DEFAULT_LIMIT;
    gboolean as_json = false;
    const GOptionEntry options[] = {
        SELECTION_OPTIONS(&selection),
        OPTION_TEXT("batch", 0, &batch, "ID", "Only this batch's jobs"),
        OPTION_LIMIT(&limit),
        OPTION_JSON(&as_json),
        {0},
    };
    const struct syntax syntax = {.summary = "Lists jobs, newest first.", .options = options};
    if (!cli_parse(&syntax, &argc, argv)) {
        return EXIT_USAGE;
    }
    g_autoptr(GString) filter = selection_filter(&selection);
    listing_filter(filter, "batch", batch);
    return listing_print("jobs", job_columns, filter, limit, as_json);
}

int command_pipelines(int argc, char **argv)
{
    CLEANUP(selection_clear) struct selection selection = {0};
    int limit = LISTING_DEFAULT_LIMIT;
    gboolean as_json = false;
    const GOptionEntry options[] = {
        STATE_AND_LABEL_OPTIONS(&selection),
        OPTION_LIMIT(&limit),
        OPTION_JSON(&as_json),
        {0},
    };
    const struct syntax syntax = {.summary = "Lists pipelines, newest first.", .options = options};
    if (!cli_parse(&syntax, &argc, argv)) {
        return EXIT_USAGE;
    }
    g_autoptr(GString) filter = selection_filter(&selection);
    return listing_print("pipelines", pipeline_columns, filter, limit, as_json);
}
