/* Finds where the inputs that come from other jobs, or from blobs, are stored. */
#include <string.h>

#include "lib/base/cleanup.h"
#include "state/blob_hints.h"
#include "state/lookup.h"
#include "state/objects.h"
#include "worker/run/inputs_parts.h"

/* They are taken from the end. */
static struct input *unlocated_at(const struct inputs *inputs, size_t index)
{
    const GPtrArray *list = inputs->unlocated;
    return index < list->len ? list->pdata[list->len - 1 - index] : NULL;
}

static bool locate(struct input *input, const char *project, const struct result *result,
                   struct error *err)
{
    struct source *source = &input->source;
    const json_t *outputs = result->outcome.outputs;
    if (source->path) {
        struct output output;
        if (!outcome_find_output(&result->outcome, source->path, &output, &input->offset)) {
            return error_set(err, ERROR_NOT_FOUND, "job \"%s\" has no output \"%s\"", source->job,
                             source->path);
        }
        input->length = output.size;
        input->content = digest_of(output.sha256, strlen(output.sha256));
        source->executable |= output.executable;
    } else {
        source->unpack = true;
    }
    if (json_array_size(outputs) == 0) {
        return true;
    }
    input->key = outputs_key((struct attempt){project, source->job, result->token});
    if (!source->path) {
        g_autoptr(GBytes) list = document_to_msgpack(outputs);
        input->content = digest_of(g_bytes_get_data(list, NULL), g_bytes_get_size(list));
    }
    return true;
}

/* Locates the next input, and all others that come from the same job. */
static bool locate_some(struct inputs *inputs, const struct redis_reply *view, struct error *err)
{
    CLEANUP(stored_job_clear) struct stored_job job = {0};
    struct input *input = unlocated_at(inputs, 0);
    const char *id = input->source.job;
    bool is_found = stored_job_read(&job, view, id, err) && result_check_final(&job.result, err);
    for (; input && g_str_equal(input->source.job, id); input = unlocated_at(inputs, 0)) {
        if ((!is_found && !(input->may_be_missing && err->kind == ERROR_NOT_FOUND)) ||
            !locate(input, inputs->project, &job.result, err)) {
            return error_wrap(err, "input %s", input->path);
        }
        g_ptr_array_remove_index(inputs->unlocated, inputs->unlocated->len - 1);
    }
    return true;
}

static bool wants_hint(const struct input *input)
{
    return input->source.blob && !input->source.mount;
}

static bool ask_for_hints(struct inputs *inputs);

/* Without hints the blobs are found all the same. */
static void on_hints(void *context, const struct redis_reply *hints, const struct error *failure)
{
    struct inputs *inputs = context;
    for (size_t taken = 0; taken < redis_count(hints); inputs->hinted++) {
        struct input *input = input_at(inputs, inputs->hinted);
        if (wants_hint(input)) {
            input->hint =
                blob_hint_read(redis_at(hints, taken++), inputs->project, input->source.blob);
        }
    }
    if (failure || !ask_for_hints(inputs)) {
        inputs->done(inputs->context, NULL);
    }
}

static bool ask_for_hints(struct inputs *inputs)
{
    const char *blobs[HINTS_PER_READ];
    size_t count = 0;
    for (size_t i = inputs->hinted; i < inputs->all->len && count < HINTS_PER_READ; i++) {
        blobs[count] = input_at(inputs, i)->source.blob;
        count += wants_hint(input_at(inputs, i));
    }
    if (count > 0) {
        state_blob_hints(inputs->services->state, inputs->project, blobs, count, on_hints, inputs);
    }
    return count > 0;
}

static redis_done on_jobs;

static bool ask(struct inputs *inputs)
{
    const char *ids[JOBS_PER_READ];
    size_t count = 0;
    for (size_t i = 0; count < JOBS_PER_READ && unlocated_at(inputs, i); i++) {
        const char *id = unlocated_at(inputs, i)->source.job;
        if (count == 0 || !g_str_equal(ids[count - 1], id)) {
            ids[count++] = id;
        }
    }
    if (count > 0) {
        state_jobs(inputs->services->state, inputs->project, ids, count, on_jobs, inputs);
    }
    return count > 0;
}

static void on_jobs(void *context, const struct redis_reply *views, const struct error *failure)
{
    struct inputs *inputs = context;
    struct error err;
    for (size_t i = 0; !failure && i < redis_count(views); i++) {
        failure = locate_some(inputs, redis_at(views, i), &err) ? NULL : &err;
    }
    if (failure || !(ask(inputs) || ask_for_hints(inputs))) {
        inputs->done(inputs->context, failure);
    }
}

static int by_job(const void *a, const void *b)
{
    return strcmp((*(struct input *const *)a)->source.job, (*(struct input *const *)b)->source.job);
}

bool inputs_locate(struct inputs *inputs, void (*done)(void *context, const struct error *err),
                   void *context)
{
    inputs->done = done;
    inputs->context = context;
    for (size_t i = 0; i < inputs->all->len; i++) {
        struct input *input = input_at(inputs, i);
        if (input->source.job && !input->key) {
            g_ptr_array_add(inputs->unlocated, input);
        }
    }
    g_ptr_array_sort(inputs->unlocated, by_job);
    return ask(inputs) || ask_for_hints(inputs);
}

const char *const *inputs_bare_folders(struct inputs *inputs)
{
    /* A lane cannot write to /job. */
    if (inputs->all->len > BARE_FOLDERS_MAX || inputs->job->lanes ||
        inputs->job->standard_input.blob) {
        return NULL;
    }
    for (size_t i = 0; i < inputs->all->len; i++) {
        const struct input *input = input_at(inputs, i);
        if (!input->may_be_missing || input->key) {
            return NULL;
        }
        inputs->bare_folders[i] = input->path;
    }
    return inputs->bare_folders;
}
