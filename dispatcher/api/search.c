#include "dispatcher/api/search.h"

#include "state/pipelines.h"
#include <string.h>

#define MAX_STRETCHES 200

void search_clear(void *search)
{
    struct search *it = search;
    g_clear_pointer(&it->labels, g_ptr_array_unref);
    g_free(it->cursor);
    json_decref(it->jobs);
}

static void on_stretch(void *context, const struct redis_reply *reply, const struct error *failure)
{
    struct call *call = context;
    struct search *search = call->work;
    if (failure) {
        call_fail(call, failure);
        return;
    }
    struct job_page page = state_list_read(reply);
    for (size_t i = 0; i < redis_count(page.views); i++) {
        CLEANUP(stored_job_clear) struct stored_job job = {0};
        if (stored_job_read(&job, redis_at(page.views, i), "", &(struct error){0})) {
            json_array_append_new(
                search->jobs,
                search->query.wants_pipelines
                    ? pipeline_summary_write(&job.result.summary)
                    : table_write(&summary_table, &job.result.summary, json_object()));
            search->query.most_jobs--;
        }
    }
    g_free(search->cursor);
    search->query.cursor = search->cursor = g_strdup(page.cursor);
    if (!page.cursor || search->query.most_jobs == 0 || ++search->stretches == MAX_STRETCHES) {
        search->found(call);
    } else {
        search_run(call, search->found);
    }
}

void search_run(struct call *call, call_step *found)
{
    struct search *search = call->work;
    search->found = found;
    state_list(call->services->state, &search->query, on_stretch, call);
}

static GPtrArray *read_labels(const struct call *call)
{
    GPtrArray *labels = g_ptr_array_new_with_free_func(g_free);
    size_t count = 0;
    const struct http_pair *pairs = http_request_parameters(call->request, &count);
    for (size_t i = 0; i < count; i++) {
        if (g_str_equal(pairs[i].name, "label")) {
            size_t key_length = strcspn(pairs[i].value, "="); /* parameters_check() found one */
            g_ptr_array_add(labels, g_strndup(pairs[i].value, key_length));
            g_ptr_array_add(labels, g_strdup(pairs[i].value + key_length + 1));
        }
    }
    return labels;
}

static bool check_cursor(const char *cursor, struct error *err)
{
    if (cursor && *cursor && !state_is_cursor(cursor)) {
        error_record(err, ERROR_INVALID, "cursor: must be what the last page gave");
        return error_in_field(err, "cursor");
    }
    return true;
}

bool search_init(struct search *search, const struct call *call, int64_t most_jobs,
                 struct error *err)
{
    search->labels = read_labels(call);
    search->jobs = json_array();
    search->query = (struct job_query){
        .project = call->project,
        .batch = http_request_parameter(call->request, "batch"),
        .state = http_request_parameter(call->request, "state"),
        .queue = http_request_parameter(call->request, "queue"),
        .labels = search->labels,
        .cursor = http_request_parameter(call->request, "cursor"),
        .most_jobs = most_jobs,
    };
    return check_cursor(search->query.cursor, err);
}

static bool is_given(const char *filter)
{
    return filter && *filter;
}

bool search_has_filter(const struct search *search)
{
    const struct job_query *query = &search->query;
    return is_given(query->batch) || is_given(query->state) || is_given(query->queue) ||
           search->labels->len > 0;
}
