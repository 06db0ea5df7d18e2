/* GET /v1/jobs */
#include <string.h>

#include "dispatcher/api/routes.h"
#include "state/lookup.h"

#define DEFAULT_PAGE_JOBS 100
#define MAX_PAGE_JOBS 1000
#define MAX_LOOKED_AT 20000

struct listing {
    struct job_query query; /* most_jobs counts down */
    GPtrArray *labels;
    char *cursor;
    size_t looked_at;
    json_t *jobs;
};

static void clear_listing(void *work)
{
    struct listing *listing = work;
    g_ptr_array_unref(listing->labels);
    g_free(listing->cursor);
    json_decref(listing->jobs);
}

static void on_stretch(void *context, const struct redis_reply *reply, const struct error *failure)
{
    struct call *call = context;
    struct listing *listing = call->work;
    if (failure) {
        call_fail(call, failure);
        return;
    }
    struct job_page page = state_list_read(reply);
    for (size_t i = 0; i < redis_count(page.views); i++) {
        CLEANUP(stored_job_clear) struct stored_job job = {0};
        if (stored_job_read(&job, redis_at(page.views, i), "", &(struct error){0})) {
            json_array_append_new(listing->jobs,
                                  table_write(&summary_table, &job.result.summary, json_object()));
            listing->query.most_jobs--;
        }
    }
    listing->looked_at += LIST_STRETCH;
    if (!page.cursor || listing->query.most_jobs == 0 || listing->looked_at >= MAX_LOOKED_AT) {
        call_reply(call, json_pack("{sO ss?}", "jobs", listing->jobs, "cursor", page.cursor));
        return;
    }
    g_free(listing->cursor);
    listing->query.cursor = listing->cursor = g_strdup(page.cursor);
    state_list(call->services->state, &listing->query, on_stretch, call);
}

static bool read_labels(const struct call *call, GPtrArray *labels, struct error *err)
{
    size_t count = 0;
    const struct http_pair *pairs = http_request_parameters(call->request, &count);
    for (size_t i = 0; i < count; i++) {
        if (!g_str_equal(pairs[i].name, "label")) {
            continue;
        }
        const char *equals = strchr(pairs[i].value, '=');
        if (!equals) {
            error_record(err, ERROR_INVALID, "label: must be KEY=VALUE");
            return error_in_field(err, "label");
        }
        g_ptr_array_add(labels, g_strndup(pairs[i].value, (size_t)(equals - pairs[i].value)));
        g_ptr_array_add(labels, g_strdup(equals + 1));
    }
    return true;
}

static bool check_cursor(const char *cursor, struct error *err)
{
    if (cursor && *cursor && !state_is_cursor(cursor)) {
        error_record(err, ERROR_INVALID, "cursor: must be what the last page gave");
        return error_in_field(err, "cursor");
    }
    return true;
}

void jobs_list(struct call *call)
{
    struct listing *listing = call_start_work(call, sizeof *listing, clear_listing);
    listing->labels = g_ptr_array_new_with_free_func(g_free);
    listing->jobs = json_array();
    listing->query = (struct job_query){
        .project = call->project,
        .batch = http_request_parameter(call->request, "batch"),
        .state = http_request_parameter(call->request, "state"),
        .queue = http_request_parameter(call->request, "queue"),
        .labels = listing->labels,
        .cursor = http_request_parameter(call->request, "cursor"),
        .most_jobs = DEFAULT_PAGE_JOBS,
    };
    struct error err;
    if (call_choice(call, "state", job_state_names, &(int){0}, &err) &&
        call_number(call, "limit", 1, MAX_PAGE_JOBS, &listing->query.most_jobs, &err) &&
        read_labels(call, listing->labels, &err) && check_cursor(listing->query.cursor, &err)) {
        state_list(call->services->state, &listing->query, on_stretch, call);
    } else {
        call_fail(call, &err);
    }
}
