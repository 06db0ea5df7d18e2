#include <stdio.h>

#include "cli/commands.h"
#include "cli/options.h"
#include "cli/overview.h"
#include "cli/terminal.h"
#include "lib/base/cleanup.h"

int command_fleet(int argc, char **argv)
{
    gboolean as_json = false;
    const struct syntax syntax = {
        .summary = "Lists the project's queues and, with the operator's key, the workers.",
        .options = (const GOptionEntry[]){OPTION_JSON(&as_json), {0}},
    };
    if (!cli_parse(&syntax, &argc, argv)) {
        return EXIT_USAGE;
    }
    struct error err;
    CLEANUP(api_drop) struct api *api = api_new(&err);
    CLEANUP(api_reply_clear) struct api_reply workers = {0};
    CLEANUP(api_reply_clear) struct api_reply queues = {0};
    if (!api ||
        (!api_call_patiently(api, "GET", "/v1/workers", NULL, &workers, &err) &&
         err.kind != ERROR_FORBIDDEN) ||
        !api_call_patiently(api, "GET", "/v1/queues", NULL, &queues, &err)) {
        return cli_fail(&err);
    }
    if (as_json) {
        json_object_update(queues.json, workers.json);
        terminal_json(queues.json);
        return EXIT_SUCCESS;
    }
    if (workers.json) {
        overview_print_workers(json_object_get(workers.json, "workers"));
        putchar('\n');
    }
    columns_print(queue_columns, json_object_get(queues.json, "queues"));
    return EXIT_SUCCESS;
}
