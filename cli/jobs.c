#include "cli/columns.h"
#include "cli/commands.h"
#include "cli/listing.h"
#include "cli/report.h"
#include "cli/terminal.h"
#include "lib/base/cleanup.h"

#define DEFAULT_LIMIT 50

static const struct column columns[] = {
    {"ID", .member = "id"},
    {"STATE", .describe = report_state},
    {"QUEUE", .member = "queue"},
    {"CREATED", .member = "created_at"},
    {"LABELS", .describe = report_labels},
    {0},
};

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
        columns_print(columns, jobs);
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
        {"limit", 0, 0, G_OPTION_ARG_INT, &limit,
         "At most this many, or 0 for all (default: " G_STRINGIFY(DEFAULT_LIMIT) ")", "N"},
        OPTION_JSON(&as_json),
        {0},
    };
    const struct syntax syntax = {.summary = "Lists jobs, newest first.", .options = options};
    if (!cli_parse(&syntax, &argc, argv)) {
        return EXIT_USAGE;
    }
    g_autoptr(GString) filter = selection_filter(&selection);
    listing_filter(filter, "batch", batch);
    return list(filter, limit, as_json);
}
