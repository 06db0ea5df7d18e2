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
        .summary = "Lists the workers and the queues.",
        .options = (const GOptionEntry[]){OPTION_JSON(&as_json), {0}},
    };
    if (!cli_parse(&syntax, &argc, argv)) {
        return EXIT_USAGE;
    }
    struct error err;
    CLEANUP(api_drop) struct api *api = api_new(&err);
    CLEANUP(api_reply_clear) struct api_reply workers = {0};
    CLEANUP(api_reply_clear) struct api_reply queues = {0};
    if (!api || !api_call_patiently(api, "GET", "/v1/workers", NULL, &workers, &err) ||
        !api_call_patiently(api, "GET", "/v1/queues", NULL, &queues, &err)) {
        return cli_fail(&err);
    }
    if (as_json) {
        json_object_update(workers.json, queues.json);
        terminal_json(workers.json);
    } else {
        overview_print_workers(json_object_get(workers.json, "workers"));
        putchar('\n');
        overview_print_queues(json_object_get(queues.json, "queues"));
    }
    return EXIT_SUCCESS;
}
