#include "cli/commands.h"
#include "cli/member.h"
#include "cli/options.h"
#include "cli/report.h"
#include "lib/base/cleanup.h"

int command_status(int argc, char **argv)
{
    gboolean as_json = false;
    const struct syntax syntax = {
        .operands = "ID",
        .summary = "Shows a job, a pipeline or a batch as it stands.",
        .options = (const GOptionEntry[]){OPTION_JSON(&as_json), {0}},
        .min_operands = 1,
        .max_operands = 1,
    };
    if (!cli_parse(&syntax, &argc, argv)) {
        return EXIT_USAGE;
    }
    struct error err;
    CLEANUP(api_drop) struct api *api = api_new(&err);
    CLEANUP(subject_clear) struct subject subject = {.id = argv[1], .lists_jobs = as_json};
    if (!api || !subject_find(api, &subject, &err)) {
        return cli_fail(&err);
    }
    report_print(&subject, as_json);
    if (as_json || member_number(subject.reply.json, "attempt") == 0) {
        return EXIT_SUCCESS;
    }
    CLEANUP(api_reply_clear) struct api_reply history = {0};
    if (!subject_attempts(api, &subject, &history, &err)) {
        return cli_fail(&err);
    }
    report_print_earlier(subject.reply.json, json_object_get(history.json, "attempts"));
    return EXIT_SUCCESS;
}
