/* The steps of a run that only a pipeline's job has: its item, and the outputs that it takes. */
#include <inttypes.h>

#include "schemas/pipeline.h"
#include "state/objects.h"
#include "worker/run/pages.h"
#include "worker/run/steps.h"

struct paging {
    struct run *run;
    json_t *page;
    size_t size;
    struct error err;
};

static void take_item(struct run *run, json_t *page)
{
    struct error err;
    struct job *job = part_job(&run->part, page, &err);
    if (!job) {
        run_fail_early(run, REASON_INVALID, err);
        return;
    }
    job->id = run->job->id;
    job_free(run->job);
    run->job = job;
    run_prepare(run);
}

static void fetch_page(void *context)
{
    struct paging *paging = context;
    const struct run *run = paging->run;
    g_autoptr(GBytes) bytes = upload_get(run->services->store, run->ending.attempt.project,
                                         run->part.page_blob, PIPELINE_MAX_BYTES, &paging->err);
    if (bytes) {
        const char *text = g_bytes_get_data(bytes, &paging->size) ?: "";
        paging->page = document_from_json(text, paging->size, &paging->err);
    }
}

static void on_page(void *context)
{
    g_autofree struct paging *paging = context;
    json_auto_t *page = paging->page;
    struct run *run = paging->run;
    if (!run_call_returned(run)) {
        return;
    }
    if (page) {
        pages_keep(run->services->pages, run->ending.attempt.project, run->part.page_blob, page,
                   paging->size);
        take_item(run, page);
    } else {
        error_record_context(&paging->err, "its item");
        run_fail_early(run, REASON_INPUT_FAILED, paging->err);
    }
}

void run_take_item(struct run *run)
{
    const char *blob = run->part.page_blob;
    json_t *page =
        blob ? pages_find(run->services->pages, run->ending.attempt.project, blob) : NULL;
    if (page || !blob) {
        take_item(run, page);
        return;
    }
    struct paging *paging = g_new0(struct paging, 1);
    paging->run = run;
    run->calls_out++;
    pool_run(run->services->threads, fetch_page, on_page, paging);
}

/* `index` is negative for a step that does not fan out, and `shows_index` says where it lands. */
static void add_job(struct run *run, const char *step, int64_t index, bool shows_index)
{
    g_autofree char *number = index < 0 ? NULL : g_strdup_printf("%" PRId64, index);
    g_autofree char *id = g_strjoin(PART_MARK, run->part.pipeline, step, number, NULL);
    g_autofree char *path = g_strjoin("/", "in", step, shows_index ? number : NULL, NULL);
    /* Any other step needs jobs that were made, and must not take a lost one for an empty one. */
    inputs_add_folder(run->inputs, path, id, run->part.always);
}

/* For a fan-out with no items: no job has the id of its step. */
static void add_empty_folder(struct run *run, const char *step)
{
    g_autofree char *id = g_strjoin(PART_MARK, run->part.pipeline, step, NULL);
    g_autofree char *path = g_strjoin("/", "in", step, NULL);
    inputs_add_folder(run->inputs, path, id, true);
}

void run_add_taken_inputs(struct run *run)
{
    const struct part *part = &run->part;
    if (part->follows) {
        add_job(run, part->source, part->index, false);
    } else if (part->file.path) {
        g_autofree char *path = g_strjoin("/", "in", part->source, part->file.path, NULL);
        inputs_add_file(run->inputs, path, &part->file);
    }
    for (size_t i = 0; i < json_array_size(part->takes); i++) {
        const char *step =
            json_string_value(json_object_get(json_array_get(part->takes, i), "step"));
        const json_t *count = json_object_get(json_array_get(part->takes, i), "count");
        if (g_strcmp0(step, part->source) == 0) {
            continue;
        }
        if (!count) {
            add_job(run, step, -1, false);
        } else if (json_integer_value(count) == 0) {
            add_empty_folder(run, step);
        }
        for (int64_t index = 0; index < json_integer_value(count); index++) {
            add_job(run, step, index, true);
        }
    }
}
