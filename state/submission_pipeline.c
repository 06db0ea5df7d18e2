/* A pipeline's submission: its document, and the plan of each step. */
#include <string.h>

#include "state/objects.h"
#include "state/submission.h"

/* Past this, lists of items go to blobs of about the second size each. */
#define INLINE_MAX_BYTES (512 * KIB)
#define PAGE_BYTES (32 * KIB)

/* Redis takes a pipeline in with one script, so its inline items go in about so many pages. */
#define INLINE_PAGES 2048

static GBytes *pack(const struct pipeline *pipeline)
{
    json_auto_t *document = pipeline_write(pipeline);
    return document_to_msgpack(document);
}

static json_t *store_page(struct blob_store *store, const char *project, const json_t *items,
                          struct error *err)
{
    char *text = json_dumps(items, JSON_COMPACT);
    g_autoptr(GBytes) bytes = g_bytes_new_take(text, strlen(text));
    struct digest_hex digest;
    struct upload *upload = upload_new(store, project, 0);
    bool is_stored = upload_write(upload, bytes, err) && upload_commit(upload, &digest, err);
    upload_free(upload);
    return is_stored ? json_sprintf("sha256:%s", digest.text) : NULL;
}

static bool move_to_pages(struct blob_store *store, const char *project, struct step *step,
                          struct error *err)
{
    struct fan_out *fan_out = &step->for_each;
    size_t count = json_array_size(fan_out->items);
    size_t bytes = count > 0 ? json_dumpb(fan_out->items, NULL, 0, JSON_COMPACT) : 0;
    if (bytes < KIB) {
        return true;
    }
    size_t page_size = CLAMP(count * PAGE_BYTES / bytes, 1, count);
    json_auto_t *pages = json_array();
    for (size_t first = 0; first < count; first += page_size) {
        json_auto_t *items = fan_out_page(fan_out, first, page_size);
        if (json_array_append_new(pages, store_page(store, project, items, err)) < 0) {
            return false;
        }
    }
    *fan_out = (struct fan_out){FAN_OUT_LIST, .pages = pages, .page_size = (int64_t)page_size,
                                .count = (int64_t)count};
    return json_object_set(step->document, "for_each", pages) == 0;
}

static bool fit_for_a_message(struct pipeline *pipeline, const char *project,
                              struct blob_store *store, struct error *err)
{
    g_autoptr(GBytes) whole = pack(pipeline);
    for (size_t i = 0; g_bytes_get_size(whole) > INLINE_MAX_BYTES && i < pipeline->step_count;
         i++) {
        if (!move_to_pages(store, project, &pipeline->steps[i], err)) {
            return false;
        }
    }
    return true;
}

/* A retry runs a step that is `always` again, and so also whatever takes that step's outputs. */
static bool runs_again(const struct pipeline *pipeline, const struct step *step,
                       const bool *earlier)
{
    json_auto_t *needs = step_needs(step);
    bool does = step->always;
    for (size_t i = 0; i < json_array_size(needs); i++) {
        does |= earlier[pipeline_find(pipeline, json_string_value(json_array_get(needs, i))) -
                        pipeline->steps];
    }
    return does;
}

static GBytes *plan_of(const struct step *step, int64_t page_size, bool reruns)
{
    static const char *const kinds[] = {[FAN_OUT_NONE] = "one",
                                        [FAN_OUT_LIST] = "list",
                                        [FAN_OUT_FILES] = "files",
                                        [FAN_OUT_STEP] = "follow"};
    const struct fan_out *fan_out = &step->for_each;
    json_int_t total = fan_out->kind == FAN_OUT_NONE   ? 1
                       : fan_out->kind == FAN_OUT_LIST ? fan_out->count
                                                       : -1;
    json_auto_t *plan = json_pack("{ss so ss* sI sI sI sb sb sb sb}", "kind", kinds[fan_out->kind],
                                  "needs", step_needs(step), "source", fan_out_source(fan_out),
                                  "total", total, "page_size", (json_int_t)page_size, "parallel",
                                  (json_int_t)step->parallel, "allow_failure", step->allow_failure,
                                  "always", step->always, "cache", step->cache, "reruns", reruns);
    return document_to_msgpack(plan);
}

static GPtrArray *pages_of(const struct fan_out *fan_out, size_t page_size)
{
    GPtrArray *pages = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    for (size_t i = 0; i < json_array_size(fan_out->pages); i++) {
        g_ptr_array_add(pages, document_to_msgpack(json_array_get(fan_out->pages, i)));
    }
    for (size_t first = 0; first < json_array_size(fan_out->items); first += page_size) {
        json_auto_t *items = fan_out_page(fan_out, first, page_size);
        g_ptr_array_add(pages, document_to_msgpack(items));
    }
    return pages;
}

static bool add_steps(struct submission *submission, const struct pipeline *pipeline,
                      const struct job_digest *digest, struct error *err)
{
    size_t inline_items = 0;
    for (size_t i = 0; i < pipeline->step_count; i++) {
        inline_items += json_array_size(pipeline->steps[i].for_each.items);
    }
    bool reruns[PIPELINE_MAX_STEPS];
    g_autoptr(GString) sources = g_string_new(NULL);
    submission->steps = g_new0(struct step_submission, pipeline->step_count);
    for (size_t i = 0; i < pipeline->step_count; i++) {
        const struct step *step = &pipeline->steps[i];
        struct step_submission *its = &submission->steps[submission->step_count++];
        int64_t page_size = step->for_each.items ? 1 + (int64_t)inline_items / INLINE_PAGES
                                                 : MAX(step->for_each.page_size, 1);
        reruns[i] = runs_again(pipeline, step, reruns);
        its->plan = plan_of(step, page_size, reruns[i]);
        its->pages = pages_of(&step->for_each, (size_t)page_size);
        if (!submission_init_again(&its->job, step->job, digest, err)) {
            return false;
        }
        its->job.id = g_strdup(step->name);

        /* The pipeline keeps these for all its jobs, from before the first is made. */
        g_string_append(sources, its->job.sources ?: "");
        g_clear_pointer(&its->job.sources, g_free);
    }
    submission->sources = g_strdup(sources->str);
    return true;
}

bool submission_init_pipeline_again(struct submission *submission, const struct pipeline *pipeline,
                                    const struct job_digest *digest, struct error *err)
{
    *submission = (struct submission){
        .id = g_strdup(pipeline->id),
        .queue = g_strdup(pipeline->steps->job->queue),
        .priority = pipeline->steps->job->priority,
        .labels =
            json_object_size(pipeline->labels) ? json_dumps(pipeline->labels, JSON_COMPACT) : NULL,
        .webhook = g_strdup(pipeline->webhook),
        .document = pack(pipeline),
        .digest = g_bytes_new(digest, sizeof *digest),
    };
    if (g_bytes_get_size(submission->document) > JOB_MAX_BYTES) {
        return error_set(err, ERROR_TOO_LARGE,
                         "the pipeline's steps come to more than %s; upload inputs as blobs",
                         units_format_size(JOB_MAX_BYTES).text);
    }
    return add_steps(submission, pipeline, digest, err);
}

bool submission_init_pipeline(struct submission *submission, struct pipeline *pipeline,
                              const struct project *project, struct blob_store *store,
                              struct error *err)
{
    if (store && !fit_for_a_message(pipeline, project->name, store, err)) {
        return false;
    }
    g_autoptr(GBytes) written = pack(pipeline);
    struct digest whole = digest_of(g_bytes_get_data(written, NULL), g_bytes_get_size(written));
    struct job_digest digest;
    memcpy(digest.bytes, whole.bytes, sizeof digest.bytes);
    for (const struct step *step = pipeline->steps; step < pipeline->steps + pipeline->step_count;
         step++) {
        project_fill_job(project, step->job);
        if (!project_check_job(project, step->job, err)) {
            return error_in_field(err, "steps.%s", step->name);
        }
    }
    return submission_init_pipeline_again(submission, pipeline, &digest, err);
}
