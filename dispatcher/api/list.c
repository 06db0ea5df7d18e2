/* GET /v1/jobs */
#include "dispatcher/api/routes.h"
#include "dispatcher/api/search.h"

#define DEFAULT_PAGE_JOBS 100

static void answer(struct call *call)
{
    struct search *search = call->work;
    call_reply(call, json_pack("{sO ss?}", "jobs", search->jobs, "cursor", search->cursor));
}

void jobs_list(struct call *call)
{
    struct search *search = call_start_work(call, sizeof *search, search_clear);
    int64_t most_jobs = DEFAULT_PAGE_JOBS;
    struct error err;
    if (call_number(call, "limit", 1, MAX_PAGE_JOBS, &most_jobs, &err) &&
        search_init(search, call, most_jobs, &err)) {
        search_run(call, answer);
    } else {
        call_fail(call, &err);
    }
}
