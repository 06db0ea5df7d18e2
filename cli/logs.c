#include <string.h>

#include "cli/commands.h"
#include "cli/options.h"
#include "cli/pipeline_logs.h"
#include "lib/base/cleanup.h"
#include "schemas/lane.h"

static int print_logs(const char *id, const char *step, struct relay relay)
{
    struct error err;
    CLEANUP(api_drop) struct api *api = api_new(&err);
    CLEANUP(subject_clear) struct subject job = {.id = id};
    if (!api || !subject_find(api, &job, &err)) {
        return cli_fail(&err);
    }
    if (job.kind == SUBJECT_PIPELINE) {
        return pipeline_relay_logs(api, &job, step, relay, &err) ? EXIT_SUCCESS : cli_fail(&err);
    }
    if (step) {
        cli_note("%s is a %s, and has no steps", id, subject_noun(&job));
        return EXIT_FAILURE;
    }
    if (job.kind == SUBJECT_BATCH) {
        cli_note("%s is a batch; `mayfly jobs --batch %s` lists its jobs", id, id);
        return EXIT_FAILURE;
    }
    return relay_logs(api, &job, relay, &err) ? EXIT_SUCCESS : cli_fail(&err);
}

int command_logs(int argc, char **argv)
{
    gboolean follow = false;
    gboolean as_json = false;
    g_autofree char *only = NULL;
    g_autofree char *lane = NULL;
    g_autofree char *number = NULL;
    const GOptionEntry options[] = {
        OPTION_FLAG("follow", 'f', &follow, "Keep printing until the job has finished"),
        OPTION_TEXT("stream", 0, &only, "NAME", "Print only stdout or stderr, on standard output"),
        OPTION_TEXT("lane", 0, &lane, "NAME", "Print this lane's logs, not the job's own"),
        OPTION_TEXT("attempt", 0, &number, "N", "Print only this attempt, not the latest"),
        OPTION_FLAG("json", 0, &as_json, "Print JSON Lines, with the bytes in base64"),
        {0},
    };
    const struct syntax syntax = {
        .operands = "ID [STEP]",
        .summary =
            "Prints a job's stdout and stderr, byte for byte, each on the same stream here.\n"
            "For a pipeline, those of each of its jobs in turn, or of one step's.",
        .options = options,
        .min_operands = 1,
        .max_operands = 2,
    };
    if (!cli_parse(&syntax, &argc, argv)) {
        return EXIT_USAGE;
    }
    if (only && !g_str_equal(only, "stdout") && !g_str_equal(only, "stderr")) {
        cli_note("--stream must be stdout or stderr");
        return EXIT_USAGE;
    }
    struct error err;
    if (lane && !text_rule_check(&lane_name_rule, lane, strlen(lane), &err)) {
        cli_note("--lane: %s", err.message);
        return EXIT_USAGE;
    }
    struct relay relay = {only, lane, .follow = follow, .onwards = follow && !number,
                          .as_json = as_json};
    if (number && !g_ascii_string_to_signed(number, 10, 1, INT32_MAX, &relay.attempt, NULL)) {
        cli_note("--attempt must be a number from 1");
        return EXIT_USAGE;
    }
    return print_logs(argv[1], argv[2], relay);
}
