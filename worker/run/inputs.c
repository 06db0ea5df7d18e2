#include "worker/run/inputs_parts.h"

#include <poll.h>

#include <string.h>

#include "lib/base/fd.h"
#include "lib/wire/entry.h"

#include "lib/base/cleanup.h"
#include "state/objects.h"
#include "worker/run/untar.h"
#include "worker/templates/roots.h"

#define RETRY_MS 1000

struct inputs *inputs_new(const struct worker_services *services, const char *project,
                          const struct job *job, const json_t *secrets, struct remote *remote)
{
    struct inputs *inputs = g_new(struct inputs, 1);
    *inputs = (struct inputs){services,
                              project,
                              job,
                              remote,
                              g_array_new(false, false, sizeof(struct input)),
                              g_string_chunk_new(4096),
                              .unlocated = g_ptr_array_new()};
    size_t mounts = 0;
    const char *path;
    json_t *value;
    json_object_foreach (job->inputs, path, value) {
        struct input input = {path, job_source(value), .length = BLOB_TO_END, .mount = mounts};
        if (input.source.secret) {
            input.source.text = json_object_get(secrets, input.source.secret);
        }
        mounts += input.source.mount;
        g_array_append_val(inputs->all, input);
    }
    return inputs;
}

void inputs_add_folder(struct inputs *inputs, const char *path, const char *job,
                       bool may_be_missing)
{
    struct input input = {g_string_chunk_insert(inputs->texts, path),
                          {.job = g_string_chunk_insert(inputs->texts, job)},
                          .length = BLOB_TO_END,
                          .may_be_missing = may_be_missing};
    g_array_append_val(inputs->all, input);
}

void inputs_add_file(struct inputs *inputs, const char *path, const struct part_file *file)
{
    struct input input = {g_string_chunk_insert(inputs->texts, path),
                          {.job = file->job, .executable = file->executable},
                          outputs_key((struct attempt){inputs->project, file->job, file->token}),
                          file->offset,
                          file->size,
                          .content = digest_of(file->sha256, strlen(file->sha256))};
    g_array_append_val(inputs->all, input);
}

json_t *inputs_describe(const struct inputs *inputs)
{
    json_t *all = json_copy(inputs->job->inputs) ?: json_object();
    for (size_t i = 0; i < inputs->all->len; i++) {
        const struct input *input = input_at(inputs, i);
        if (input->source.job) {
            json_object_set_new(all, input->path,
                                json_pack("[sbb]", digest_to_hex(input->content).text,
                                          input->source.unpack, input->source.executable));
        }
    }
    return all;
}

void inputs_free(struct inputs *inputs)
{
    if (!inputs) {
        return;
    }
    for (size_t i = 0; i < inputs->all->len; i++) {
        g_free(input_at(inputs, i)->key);
        g_free(input_at(inputs, i)->hint);
    }
    blob_reader_free(inputs->standard_input);
    g_ptr_array_unref(inputs->unlocated);
    g_array_unref(inputs->all);
    g_string_chunk_free(inputs->texts);
    g_free(inputs);
}

static struct blob_reader *open_stored(const struct inputs *inputs, const struct input *input,
                                       struct error *err)
{
    struct blob_store *store = inputs->services->store;
    if (input->key) {
        return blob_reader_new(store, input->key, input->offset, input->length, err);
    }
    struct blob_reader *reader =
        input->hint ? blob_reader_new(store, input->hint, 0, BLOB_TO_END, err) : NULL;
    bool must_look = !reader && (!input->hint || err->kind == ERROR_NOT_FOUND);
    return must_look ? upload_open(store, inputs->project, input->source.blob, 0, err) : reader;
}

static bool send_stored(const struct inputs *inputs, const struct input *input, struct entry entry,
                        int fd, struct error *err)
{
    CLEANUP(blob_reader_drop) struct blob_reader *reader = open_stored(inputs, input, err);
    if (!reader) {
        return false;
    }
    struct feed feed = feed_of_blob(reader, input->length == BLOB_TO_END ? blob_reader_size(reader)
                                                                         : input->length);
    return input->source.unpack ? untar(&feed, input->path, inputs->job->limits.disk_bytes, fd, err)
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
    for (size_t i = 0; i < inputs->all->len; i++) {
        if (!send_input(inputs, input_at(inputs, i), fd, err)) {
            return error_wrap(err, "input %s", input_at(inputs, i)->path);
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
