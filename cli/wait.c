#include "cli/board.h"
#include "cli/commands.h"
#include "cli/member.h"
#include "cli/options.h"
#include "cli/report.h"
#include "lib/base/cleanup.h"
#include "lib/base/clock.h"
#include "lib/base/units.h"

static int wait_for(const char *id, int64_t deadline_ms, bool as_json)
{
    struct error err;
    CLEANUP(api_drop) struct api *api = api_new(&err);
    CLEANUP(subject_clear) struct subject subject = {.id = id, .lists_jobs = as_json};
    if (!api || !subject_find(api, &subject, &err)) {
        return subject_fail(&err);
    }
    if (g_str_equal(member_text(subject.reply.json, "intake"), "open")) {
        cli_note("%s is still being submitted; if that was interrupted, run it again or cancel",
                 id);
    }
    if (!board_follow(api, &subject, deadline_ms, &err)) {
        return subject_fail(&err);
    }
    report_print(&subject, as_json);
    if (!state_is_final(subject.reply.json)) {
        cli_note("the time is up, and %s has not finished", id);
        return EXIT_TIMEOUT;
    }
    return subject_exit_status(&subject);
}

int command_wait(int argc, char **argv)
{
    gboolean as_json = false;
    g_autofree char *timeout = NULL;
    const GOptionEntry options[] = {
        OPTION_TEXT("timeout", 0, &timeout, "TIME", "Stop waiting after this long, with 124"),
        OPTION_JSON(&as_json),
        {0},
    };
    const struct syntax syntax = {
        .operands = "ID",
        .summary = "Follows a job, a pipeline or a batch to its end, and exits with its status.",
        .options = options,
        .min_operands = 1,
        .max_operands = 1,
    };
    if (!cli_parse(&syntax, &argc, argv)) {
        return EXIT_USAGE;
    }
    struct error err;
    int64_t timeout_ms = 0;
    if (timeout && !units_parse_duration(timeout, &timeout_ms, &err)) {
        cli_note("--timeout: %s", err.message);
        return EXIT_USAGE;
    }
    return wait_for(argv[1], timeout ? clock_boot_ms() + timeout_ms : DEADLINE_NONE, as_json);
}
