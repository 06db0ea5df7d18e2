/*
 * The step of a run that copies its outputs to deliver_to. They come from the attempt's archive, so
 * the bucket gets the very bytes that the result describes.
 */
#include <errno.h>

#include "lib/base/cleanup.h"
#include "state/objects.h"
#include "worker/run/steps.h"

#define CHUNK_BYTES (256 * KIB)
#define RETRY_MS SECOND_MS
#define MAX_ROUNDS 4 /* of a file, each with the few quick retries of any request */

static bool copy_file(struct blob_reader *reader, struct blob_writer *writer,
                      struct deliveries *state)
{
    g_autofree void *buffer = g_malloc(CHUNK_BYTES);
    for (size_t got = CHUNK_BYTES; got == CHUNK_BYTES;) {
        state->is_our_fault = !blob_reader_read(reader, buffer, CHUNK_BYTES, &got, &state->err);
        if (state->is_our_fault || !blob_writer_write(writer, buffer, got, &state->err)) {
            return false;
        }
    }
    return blob_writer_commit(writer, &state->err);
}

static bool deliver_next(struct run *run, struct blob_store *bucket, const char *folder)
{
    struct deliveries *state = &run->deliveries;
    struct output output = {0};
    table_read(&output_table, json_array_get(run->harvest.outputs, state->done), TYPING_STRICT,
               &output, &state->err);
    int64_t offset = json_integer_value(json_array_get(run->harvest.offsets, state->done));
    g_autofree char *archive = outputs_key(run->ending.attempt);
    CLEANUP(blob_reader_drop)
    struct blob_reader *reader =
        blob_reader_new(run->services->store, archive, offset, output.size, &state->err);
    state->is_our_fault = !reader;
    g_autofree char *key = g_build_path("/", folder, output.path, NULL);
    CLEANUP(blob_writer_drop)
    struct blob_writer *writer = reader ? blob_writer_new(bucket, key, &state->err) : NULL;
    return writer && copy_file(reader, writer, state);
}

static void deliver_rest(void *context)
{
    struct run *run = context;
    struct deliveries *state = &run->deliveries;
    const char *folder;
    state->is_our_fault = false;
    struct blob_store *bucket =
        remote_bucket(state->remote, run->job->deliver_to, BUCKET_WRITE, &folder, &state->err);
    while (bucket && state->done < json_array_size(run->harvest.outputs) &&
           deliver_next(run, bucket, folder)) {
        state->done++;
        state->rounds = 0;
    }
}

static void on_delivered(void *context)
{
    struct run *run = context;
    struct deliveries *state = &run->deliveries;
    struct error *err = &state->err;
    if (!run_call_returned(run)) {
        return;
    }
    if (state->done == json_array_size(run->harvest.outputs)) {
        run_part_stored(run);
    } else if (err->kind == ERROR_UNAVAILABLE && state->is_our_fault) {
        log_warning("job %s: deliver its outputs: %s", run->job->id, err->message);
        run_after(run, RETRY_MS, run_deliver);
    } else if (err->errnum == ECANCELED || state->is_our_fault) {
        run_break_off(run, err->message);
    } else if (err->kind == ERROR_UNAVAILABLE && ++state->rounds < MAX_ROUNDS) {
        run_after(run, RETRY_MS << (state->rounds - 1), run_deliver);
    } else {
        judgement_add(&run->judgement, REASON_OUTPUT_FAILED, "deliver_to %s: %s",
                      run->job->deliver_to, err->message);
        run_part_stored(run);
    }
}

void run_deliver(struct run *run)
{
    /* What a failed attempt left must not take the place of good files. */
    if (!run->job->deliver_to || run->judgement.reason != REASON_NONE ||
        run->ending.was_cancelled || json_array_size(run->harvest.outputs) == 0) {
        run_part_stored(run);
        return;
    }
    run->deliveries.remote = run_remote(run);
    run->calls_out++;
    pool_run(run->services->threads, deliver_rest, on_delivered, run);
}
