#include "dispatcher/api/document.h"

#include "schemas/outline.h"
#include "schemas/part.h"
#include "state/lookup.h"
#include "state/papers.h"

/* A pipeline's job is its step's, without its item. */
static struct job *read_job(const char *id, const struct redis_reply *packed)
{
    struct error err;
    if (redis_size(packed) == 0) {
        return NULL;
    }
    if (!job_id_is_part(id)) {
        return job_unpack(redis_text(packed), redis_size(packed), &err);
    }
    CLEANUP(part_clear) struct part part = {0};
    bool is_read = part_unpack(&part, redis_text(packed), redis_size(packed), &err);
    return is_read ? part_step_job(&part, &err) : NULL;
}

static json_t *names_of(json_t *object)
{
    json_t *names = json_array();
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        json_array_append_new(names, json_string(json_object_iter_key(at)));
    }
    return names;
}

static void on_document(void *context, const struct redis_reply *reply, const struct error *failure)
{
    struct call *call = context;
    CLEANUP(stored_job_clear) struct stored_job stored = {0};
    struct papers papers = state_papers_read(reply);
    struct error err;
    if (failure || !stored_job_read(&stored, papers.view, call->id, &err)) {
        call_fail(call, failure ?: &err);
        return;
    }
    CLEANUP(job_drop) struct job *job = read_job(call->id, papers.document);
    g_autofree char *outline = job ? outline_pack(job) : NULL;
    json_t *answer = outline_write(outline ?: stored.result.outcome.outline);
    json_t *batches = json_array();
    for (size_t i = 0; i < redis_count(papers.batches); i++) {
        json_array_append_new(batches, json_string(redis_text(redis_at(papers.batches, i))));
    }
    /* Its command, variables, inputs and URLs may hold what whoever only watches should not have.
     */
    bool only_watches = call->grant.scope < SCOPE_SUBMIT;
    if (only_watches) {
        json_object_set_new(answer, "command", json_null());
    }
    json_object_set_new(answer, "lanes", names_of(job ? job->lanes : stored.result.outcome.lanes));
    json_object_set_new(answer, "batches", batches);
    json_object_set_new(answer, "document", job && !only_watches ? job_write(job) : json_null());
    call_reply(call, answer);
}

void jobs_document(struct call *call)
{
    state_papers(call->services->state, call->project, call->id, on_document, call);
}
