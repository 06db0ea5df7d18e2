#include "cli/columns.h"
#include "cli/commands.h"
#include "cli/listing.h"
#include "cli/report.h"
#include "cli/terminal.h"
#include "lib/base/cleanup.h"

#define DEFAULT_LIMIT 50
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

#define OPTION_LIMIT(slot)                                                                   \
    {                                                                                        \
        "limit", 0, 0, G_OPTION_ARG_INT, slot,                                               \
            "At most this many, or 0 for all (default: " G_STRINGIFY(DEFAULT_LIMIT) ")", "N" \
    }

/* `plural` names the route, and the member of its answer. */
static int list(const char *plural, const struct column *columns, const GString *filter, int limit,
                bool as_json)
{
    if (limit < 0) {
        cli_note("--limit must be 0 or more");
        return EXIT_USAGE;
    }
    struct error err;
    CLEANUP(api_drop) struct api *api = api_new(&err);
    g_autofree char *route = g_strconcat("/v1/", plural, NULL);
    json_auto_t *items =
        api ? listing_fetch_from(api, route, plural, filter, (size_t)limit ?: SIZE_MAX, &err)
            : NULL;
    if (!items) {
        return cli_fail(&err);
    }
    if (as_json) {
        json_auto_t *listing = json_pack("{sO}", plural, items);
        terminal_json(listing);
    } else {
        columns_print(columns, items);
    }
    return EXIT_SUCCESS;
}

int command_jobs(int argc, char **argv)
{
    CLEANUP(selection_clear) struct selection selection = {0};
    g_autofree char *batch = NULL;
    int limit = DEFAULT_LIMIT;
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
    return list("jobs", job_columns, filter, limit, as_json);
}

int command_pipelines(int argc, char **argv)
{
    CLEANUP(selection_clear) struct selection selection = {0};
    int limit = DEFAULT_LIMIT;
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
    return list("pipelines", pipeline_columns, filter, limit, as_json);
}
