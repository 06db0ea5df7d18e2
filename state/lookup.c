#include "state/lookup.h"

#include "state/scripts.h"

/* The parts of a view, in the order of records.view(). */
enum {
    VIEW_ID,
    VIEW_STATE,
    VIEW_REASON,
    VIEW_EXIT_CODE,
    VIEW_ATTEMPT,
    VIEW_QUEUE,
    VIEW_LABELS,
    VIEW_CREATED,
    VIEW_STARTED,
    VIEW_FINISHED,
    VIEW_DUE,
    VIEW_TOKEN,
    VIEW_PROGRESS,
    VIEW_TRACE,
    VIEW_OUTCOME,
    VIEW_TAILS,
};

static int index_of(const char *const *names, const struct redis_reply *name)
{
    for (int i = 0; names[i]; i++) {
        if (g_str_equal(names[i], redis_text(name))) {
            return i;
        }
    }
    return FIELD_NONE;
}

static json_t *read_json(const struct redis_reply *text)
{
    return redis_size(text) > 0 ? json_loads(redis_text(text), 0, NULL) : NULL;
}

static struct summary read_summary(const struct redis_reply *view)
{
    return (struct summary){
        .id = redis_text(redis_at(view, VIEW_ID)),
        .state = (enum job_state)index_of(job_state_names, redis_at(view, VIEW_STATE)),
        .reason = index_of(reason_names, redis_at(view, VIEW_REASON)),
        .exit_code = redis_number(redis_at(view, VIEW_EXIT_CODE)),
        .attempt = redis_number(redis_at(view, VIEW_ATTEMPT)),
        .queue = redis_text(redis_at(view, VIEW_QUEUE)),
        .labels = read_json(redis_at(view, VIEW_LABELS)),
        .progress = read_json(redis_at(view, VIEW_PROGRESS)),
        .created_ms = redis_number(redis_at(view, VIEW_CREATED)),
        .started_ms = redis_number(redis_at(view, VIEW_STARTED)),
        .finished_ms = redis_number(redis_at(view, VIEW_FINISHED)),
        .due_ms = redis_number(redis_at(view, VIEW_DUE)),
    };
}

bool stored_job_read(struct stored_job *job, const struct redis_reply *view, const char *id,
                     struct error *err)
{
    if (redis_count(view) == 0) {
        return error_set(err, ERROR_NOT_FOUND, "there is no job \"%s\"", id);
    }
    struct result *result = &job->result;
    result->summary = read_summary(view);
    job->trace = trace_split(redis_text(redis_at(view, VIEW_TRACE)));
    trace_point(&job->trace, &result->summary.traceparent, &result->summary.tracestate);
    result->token = redis_text(redis_at(view, VIEW_TOKEN));
    for (size_t stream = 0; stream < LOG_STREAMS; stream++) {
        const struct redis_reply *tail = redis_at(view, VIEW_TAILS + stream);
        result->tails[stream] = (struct tail){redis_text(tail), redis_size(tail)};
    }
    const struct redis_reply *outcome = redis_at(view, VIEW_OUTCOME);
    job->outcome_document =
        outcome_unpack(redis_text(outcome), redis_size(outcome), &result->outcome, err);
    return job->outcome_document != NULL;
}

void stored_job_clear(struct stored_job *job)
{
    json_decref(job->result.summary.labels);
    json_decref(job->result.summary.progress);
    json_decref(job->outcome_document);
    *job = (struct stored_job){0};
}

bool result_check_final(const struct result *result, struct error *err)
{
    const struct summary *summary = &result->summary;
    return job_state_is_final(summary->state) ||
           error_set(err, ERROR_CONFLICT, "job \"%s\" is %s, and has no outputs until it ends",
                     summary->id, job_state_names[summary->state]);
}

void state_job(struct state *state, const char *project, const char *id, redis_done *done,
               void *context)
{
    state_job_unless(state, project, id, NULL, done, context);
}

void state_job_unless(struct state *state, const char *project, const char *id, const char *token,
                      redis_done *done, void *context)
{
    struct redis_words *words = state_words_about(state, project, id);
    if (token) {
        redis_add_text(words, token);
    }
    state_run(state, SCRIPT_JOB_READ, words, done, context);
}

bool stored_job_ended_as(const struct stored_job *job, const char *token)
{
    return job_state_is_final(job->result.summary.state) && g_str_equal(job->result.token, token);
}

void state_jobs(struct state *state, const char *project, const char *const *ids, size_t count,
                redis_done *done, void *context)
{
    struct redis_words *words = state_words(state);
    redis_add_text(words, project);
    for (size_t i = 0; i < count; i++) {
        redis_add_text(words, ids[i]);
    }
    state_run(state, SCRIPT_JOBS_READ, words, done, context);
}

void state_cache_read(struct state *state, const char *project, const char *work, redis_done *done,
                      void *context)
{
    state_run(state, SCRIPT_CACHE_READ, state_words_about(state, project, work), done, context);
}

void state_batch(struct state *state, const char *project, const char *id, redis_done *done,
                 void *context)
{
    state_run(state, SCRIPT_BATCH_READ, state_words_about(state, project, id), done, context);
}

bool state_batch_read(const struct redis_reply *reply, const char *id, struct batch *batch,
                      struct error *err)
{
    if (redis_count(reply) == 0) {
        return error_set(err, ERROR_NOT_FOUND, "there is no batch \"%s\"", id);
    }
    *batch = (struct batch){0};
    int64_t *counts = batch->counts;
    for (size_t i = 0; i < redis_count(reply); i += 2) {
        int state = index_of(job_state_names, redis_at(reply, i));
        if (state != FIELD_NONE) {
            counts[state] = redis_number(redis_at(reply, i + 1));
            batch->total += counts[state];
        } else if (g_str_equal(redis_text(redis_at(reply, i)), "intake")) {
            batch->intake = (enum intake)redis_number(redis_at(reply, i + 1));
        }
    }
    bool goes_on = batch->intake == INTAKE_OPEN || counts[JOB_QUEUED] + counts[JOB_RUNNING] > 0;
    bool is_whole = batch->intake == INTAKE_CLOSED && batch->total > 0;
    batch->state = goes_on ? (counts[JOB_QUEUED] == batch->total ? JOB_QUEUED : JOB_RUNNING)
                   : is_whole && counts[JOB_SUCCEEDED] == batch->total ? JOB_SUCCEEDED
                   : counts[JOB_FAILED] > 0                            ? JOB_FAILED
                                                                       : JOB_CANCELLED;
    return true;
}

bool state_is_cursor(const char *text)
{
    return g_regex_match_simple("^[0-9]{1,15}\\z", text, G_REGEX_RAW, 0);
}

void state_list(struct state *state, const struct job_query *query, redis_done *done, void *context)
{
    struct redis_words *words = state_words_about(state, query->project, query->batch);
    redis_add_text(words, query->state);
    redis_add_text(words, query->queue);
    redis_add_text(words, query->cursor);
    redis_add_number(words, query->wants_pipelines);
    redis_add_number(words, query->most_jobs);
    for (guint i = 0; i < query->labels->len; i++) {
        redis_add_text(words, query->labels->pdata[i]);
    }
    state_run(state, SCRIPT_LIST, words, done, context);
}

struct job_page state_list_read(const struct redis_reply *reply)
{
    const char *cursor = redis_text(redis_at(reply, 0));
    return (struct job_page){*cursor ? cursor : NULL, redis_at(reply, 1)};
}

void state_attempts(struct state *state, const char *project, const char *id, int64_t first,
                    redis_done *done, void *context)
{
    struct redis_words *words = state_words_about(state, project, id);
    redis_add_number(words, first);
    state_run(state, SCRIPT_ATTEMPTS_READ, words, done, context);
}

struct attempt_page state_attempts_read(const struct redis_reply *reply)
{
    return (struct attempt_page){redis_number(redis_at(reply, 0)), redis_at(reply, 1)};
}

void state_log(struct state *state, const char *project, const char *id,
               const struct log_query *query, redis_done *done, void *context)
{
    struct redis_words *words = state_words_about(state, project, id);
    redis_add_text(words, log_name(query->lane, query->stream).text);
    redis_add_number(words, query->offset);
    redis_add_number(words, query->attempt);
    redis_add_number(words, query->follows);
    redis_add_text(words, query->checks_lane ? query->lane : NULL);
    state_run(state, SCRIPT_LOG_READ, words, done, context);
}

struct live_log state_log_read(const struct redis_reply *reply)
{
    const struct redis_reply *bytes = redis_at(reply, 4);
    return (struct live_log){
        redis_number(redis_at(reply, 0)), redis_at(reply, 1), redis_number(redis_at(reply, 2)),
        redis_number(redis_at(reply, 3)), redis_text(bytes),  redis_size(bytes),
        redis_number(redis_at(reply, 5))};
}
