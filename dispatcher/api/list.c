/* GET /v1/jobs and GET /v1/pipelines */
#include "dispatcher/api/parameters.h"
#include "dispatcher/api/routes.h"
#include "dispatcher/api/search.h"

static void answer(struct call *call)
{
    struct search *search = call->work;
    call_reply(call, json_pack("{sO ss?}", search->query.wants_pipelines ? "pipelines" : "jobs",
                               search->jobs, "cursor", search->cursor));
}

static void list(struct call *call, bool wants_pipelines)
{
    struct search *search = call_start_work(call, sizeof *search, search_clear);
    struct error err;
    if (search_init(search, call, parameter_value(call, "limit"), &err)) {
        search->query.wants_pipelines = wants_pipelines;
        search_run(call, answer);
    } else {
        call_fail(call, &err);
    }
}

void jobs_list(struct call *call)
{
    list(call, false);
}

void pipelines_list(struct call *call)
{
    list(call, true);
}
