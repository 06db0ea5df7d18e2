#include "worker/run/inputs.h"

#include <poll.h>
#include <stdatomic.h>
#include <string.h>

#include "lib/base/fd.h"
#include "lib/wire/entry.h"
#include "state/lookup.h"
#include "state/objects.h"
#include "worker/run/untar.h"
#include "worker/templates/roots.h"

#define RETRY_MS 1000

struct input {
    const char *path;
    struct source source;
    char *key; /* of another job's archive; NULL if that job has no outputs */
    int64_t offset, length;
    size_t mount; /* its place among those that are mounted */
};

struct inputs {
    const struct worker_services *services;
    const char *project;
    const struct job *job;
    struct remote *remote;
    struct input *all;
    size_t count;
    GPtrArray *unlocated; /* inputs from other jobs, sorted by job and taken from the end */
    struct blob_reader *standard_input;
    atomic_bool was_held_up;
    void (*done)(void *context, const struct error *err);
    void *context;
};

static int by_job(const void *a, const void *b)
{
    return strcmp((*(struct input *const *)a)->source.job, (*(struct input *const *)b)->source.job);
}

struct inputs *inputs_new(const struct worker_services *services, const char *project,
                          const struct job *job, const json_t *secrets, struct remote *remote)
{
    struct inputs *inputs = g_new(struct inputs, 1);
    *inputs = (struct inputs){services,
                              project,
                              job,
                              remote,
                              g_new(struct input, json_object_size(job->inputs)),
                              .unlocated = g_ptr_array_new()};
    size_t mounts = 0;
    const char *path;
    json_t *value;
    json_object_foreach (job->inputs, path, value) {
        struct input *input = &inputs->all[inputs->count++];
        *input = (struct input){path, job_source(value), .length = BLOB_TO_END};
        if (input->source.secret) {
            input->source.text = json_object_get(secrets, input->source.secret);
        }
        input->mount = mounts;
        mounts += input->source.mount;
        if (input->source.job) {
            g_ptr_array_add(inputs->unlocated, input);
        }
    }
    g_ptr_array_sort(inputs->unlocated, by_job);
    return inputs;
}

void inputs_free(struct inputs *inputs)
{
    if (!inputs) {
        return;
    }
    for (size_t i = 0; i < inputs->count; i++) {
        g_free(inputs->all[i].key);
    }
    blob_reader_free(inputs->standard_input);
    g_ptr_array_unref(inputs->unlocated);
    g_free(inputs->all);
    g_free(inputs);
}

static struct input *next_unlocated(const struct inputs *inputs)
{
    return inputs->unlocated->len > 0 ? inputs->unlocated->pdata[inputs->unlocated->len - 1] : NULL;
}

static bool locate(struct input *input, const char *project, const struct result *result,
                   struct error *err)
{
    struct source *source = &input->source;
    if (source->path) {
        struct output output;
        if (!outcome_find_output(&result->outcome, source->path, &output, &input->offset)) {
            return error_set(err, ERROR_NOT_FOUND, "job \"%s\" has no output \"%s\"", source->job,
                             source->path);
        }
        input->length = output.size;
        source->executable |= output.executable;
    } else {
        source->unpack = true;
    }
    if (json_array_size(result->outcome.outputs) > 0) {
        input->key = outputs_key((struct attempt){project, source->job, result->token});
    }
    return true;
}

/* Locates the next input, and all others that come from the same job. */
static bool locate_some(struct inputs *inputs, const struct redis_reply *view, struct error *err)
{
    CLEANUP(stored_job_clear) struct stored_job job = {0};
    struct input *input = next_unlocated(inputs);
    const char *id = input->source.job;
    if (!stored_job_read(&job, view, id, err) || !stored_job_check_final(&job, err)) {
        return error_wrap(err, "input %s", input->path);
    }
    for (; input && g_str_equal(input->source.job, id); input = next_unlocated(inputs)) {
        if (!locate(input, inputs->project, &job.result, err)) {
            return error_wrap(err, "input %s", input->path);
        }
        g_ptr_array_remove_index(inputs->unlocated, inputs->unlocated->len - 1);
    }
    return true;
}

static void on_job(void *context, const struct redis_reply *reply, const struct error *failure)
{
    struct inputs *inputs = context;
    struct error err;
    if (failure || !locate_some(inputs, reply, &err)) {
        inputs->done(inputs->context, failure ?: &err);
    } else if (!inputs_locate(inputs, inputs->done, inputs->context)) {
        inputs->done(inputs->context, NULL);
    }
}

bool inputs_locate(struct inputs *inputs, void (*done)(void *context, const struct error *err),
                   void *context)
{
    const struct input *input = next_unlocated(inputs);
    inputs->done = done;
    inputs->context = context;
    if (input) {
        state_job(inputs->services->state, inputs->project, input->source.job, on_job, inputs);
    }
    return input != NULL;
}

static bool send_stored(const struct inputs *inputs, const struct input *input, struct entry entry,
                        int fd, struct error *err)
{
    struct blob_store *store = inputs->services->store;
    CLEANUP(blob_reader_drop)
    struct blob_reader *reader =
        input->key ? blob_reader_new(store, input->key, input->offset, input->length, err)
                   : upload_open(store, inputs->project, input->source.blob, 0, err);
    if (!reader) {
        return false;
    }
    struct feed feed = feed_of_blob(reader, input->length == BLOB_TO_END ? blob_reader_size(reader)
                                                                         : input->length);
    return input->source.unpack ? untar(&feed, input->path, fd, err)
                                : feed_send(&feed, entry, fd, err);
}

static bool send_input(const struct inputs *inputs, const struct input *input, int fd,
                       struct error *err)
{
    const struct source *source = &input->source;
    struct entry entry = {ENTRY_FILE, source->executable ? 0755 : 0644, .path = input->path};
    entry.mode &= source->secret ? 0700 : 0777;
    if (source->mount) {
        g_autofree char *target = root_mount_target(input->mount, source);
        return entry_write(
            fd, &(struct entry){ENTRY_SYMLINK, .path = input->path, .detail = target}, err);
    }
    if (source->text) {
        entry.size = (int64_t)json_string_length(source->text);
        return entry_write(fd, &entry, err) &&
               fd_write_all(fd, json_string_value(source->text), (size_t)entry.size, err);
    }
    if ((source->unpack || source_is_s3_folder(source)) &&
        !entry_write(fd, &(struct entry){ENTRY_DIRECTORY, 0755, .path = input->path}, err)) {
        return false;
    }
    if (source->url) {
        return remote_send_input(inputs->remote, source, entry, inputs->job->limits.disk_bytes, fd,
                                 err);
    }
    return (source->job && !input->key) || send_stored(inputs, input, entry, fd, err);
}

bool inputs_send_files(struct inputs *inputs, int fd, struct error *err)
{
    for (size_t i = 0; i < inputs->count; i++) {
        if (!send_input(inputs, &inputs->all[i], fd, err)) {
            return error_wrap(err, "input %s", inputs->all[i].path);
        }
    }
    const char *blob = inputs->job->standard_input.blob;
    if (blob) {
        inputs->standard_input =
            upload_open(inputs->services->store, inputs->project, blob, 0, err);
        if (!inputs->standard_input) {
            return error_wrap(err, "stdin");
        }
    }
    return entry_write_end(fd, err);
}

static bool copy(struct blob_reader *reader, int fd, int64_t *copied, struct error *err)
{
    struct feed feed = feed_of_blob(reader, -1);
    return feed_copy(&feed, fd, copied, err);
}

bool inputs_send_stdin(struct inputs *inputs, int fd, struct error *err)
{
    int64_t sent = 0;
    while (!inputs->standard_input || !copy(inputs->standard_input, fd, &sent, err)) {
        if (err->kind != ERROR_UNAVAILABLE) {
            return error_wrap(err, "stdin");
        }
        inputs->was_held_up = true;
        if (poll(&(struct pollfd){.fd = fd}, 1, RETRY_MS) > 0) {
            return true; /* Nobody reads any more. */
        }
        blob_reader_free(inputs->standard_input);
        inputs->standard_input = upload_open(inputs->services->store, inputs->project,
                                             inputs->job->standard_input.blob, sent, err);
    }
    return true;
}

bool inputs_stdin_was_held_up(const struct inputs *inputs)
{
    return inputs->was_held_up;
}
