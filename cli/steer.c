/* `mayfly cancel` and `mayfly retry`, which pick their jobs in the same ways. */
#include <inttypes.h>

#include "cli/board.h"
#include "cli/commands.h"
#include "cli/listing.h"
#include "cli/member.h"
#include "cli/report.h"
#include "cli/terminal.h"
#include "lib/base/cleanup.h"

struct action {
    const char *verb, *participle, *summary;
    typeof(api_call) *call;
    bool passes_status_on; /* with --wait */
};

static const struct action cancel = {
    "cancel", "cancelled",
    "Cancels a job, a pipeline, a batch, or the jobs that the filters find. A running job\n"
    "gets SIGTERM, and is killed if it outlasts the worker's grace time.",
    .call = api_call_patiently};

/* Sent only once: were just the answer lost, a second request could run a job a second time. */
static const struct action retry = {
    "retry", "retried",
    "Runs a failed or cancelled job again, or resumes such a pipeline. For a batch or the\n"
    "filters, it takes the failed jobs; or with --state cancelled, the cancelled ones.",
    .call = api_call, .passes_status_on = true};

struct request {
    const struct action *action;
    struct api *api;
    GString *filter;
    gboolean waits, as_json;
};

static bool steer_one(const struct request *request, struct subject *subject, struct error *err)
{
    if (request->filter->len > 0) {
        return error_set(err, ERROR_INVALID, "%s is one %s, so it takes no filter", subject->id,
                         subject_noun(subject));
    }
    g_autofree char *suffix = g_strconcat("/", request->action->verb, NULL);
    g_autofree char *path = subject_path(subject, suffix, 0);
    return request->action->call(request->api, "POST", path, NULL, &subject->reply, err);
}

/* Keeps a submit that is under way from adding jobs, and one that broke off from being continued.
 */
static bool stop_intake(const struct request *request, struct subject *batch, struct error *err)
{
    json_auto_t *change = json_pack("{ss}", "intake", "stopped");
    return request->action != &cancel || request->filter->len > 0 ||
           subject_change(request->api, batch, change, err);
}

static int print_count(const struct request *request, int64_t count)
{
    if (request->as_json) {
        json_auto_t *total = json_pack("{sI}", "count", (json_int_t)count);
        terminal_json(total);
    } else {
        terminal_line("%s %" PRId64 " job%s", request->action->participle, count,
                      count == 1 ? "" : "s");
    }
    return EXIT_SUCCESS;
}

static int show(const struct request *request, struct subject *subject)
{
    struct error err;
    if (request->waits && !board_follow(request->api, subject, DEADLINE_NONE, &err)) {
        return cli_fail(&err);
    }
    report_print(subject, request->as_json);
    return request->waits && request->action->passes_status_on ? subject_exit_status(subject)
                                                               : EXIT_SUCCESS;
}

static int steer(const struct request *request, const char *id)
{
    struct error err;
    CLEANUP(subject_clear) struct subject subject = {.id = id, .lists_jobs = request->as_json};
    if (id && !subject_find(request->api, &subject, &err)) {
        return cli_fail(&err);
    }
    if (id && subject.kind != SUBJECT_BATCH) {
        return steer_one(request, &subject, &err) ? show(request, &subject) : cli_fail(&err);
    }
    if (id && !stop_intake(request, &subject, &err)) {
        return cli_fail(&err);
    }
    listing_filter(request->filter, "batch", id);
    const struct action *action = request->action;
    int64_t count = listing_steer(request->api, action->verb, request->filter, action->call, &err);
    if (count < 0 || (request->waits && !subject_refresh(request->api, &subject, 0, &err))) {
        return cli_fail(&err);
    }
    return request->waits ? show(request, &subject) : print_count(request, count);
}

static int command_steer(const struct action *action, int argc, char **argv)
{
    struct request request = {.action = action};
    CLEANUP(selection_clear) struct selection selection = {0};
    const GOptionEntry options[] = {
        SELECTION_OPTIONS(&selection),
        OPTION_FLAG("wait", 'w', &request.waits, "Show what the ID names once it has finished"),
        OPTION_JSON(&request.as_json),
        {0},
    };
    const struct syntax syntax = {"[ID]", action->summary, options, .max_operands = 1};
    if (!cli_parse(&syntax, &argc, argv)) {
        return EXIT_USAGE;
    }
    g_autoptr(GString) filter = request.filter = selection_filter(&selection);
    if (!argv[1] && (filter->len == 0 || request.waits)) {
        cli_note("%s needs an ID%s", request.waits ? "--wait" : action->verb,
                 request.waits ? "" : ", or --label, --queue or --state");
        return EXIT_USAGE;
    }
    struct error err;
    CLEANUP(api_drop) struct api *api = request.api = api_new(&err);
    return api ? steer(&request, argv[1]) : cli_fail(&err);
}

int command_cancel(int argc, char **argv)
{
    return command_steer(&cancel, argc, argv);
}

int command_retry(int argc, char **argv)
{
    return command_steer(&retry, argc, argv);
}
