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
#define FILES_AT_ONCE 8

/* One round, which goes on until a file fails. */
struct shipment {
    struct run *run;
    struct blob_store *bucket;
    const char *folder;
    GMutex large;   /* held for a file past one chunk, since a writer buffers megabytes of it */
    GMutex failure; /* for run->deliveries, and to lower `end` */
    _Atomic size_t next; /* the first file that no thread has taken */
    _Atomic size_t end;  /* the first that has failed, or the count */
};

static bool copy_file(struct blob_reader *reader, struct blob_writer *writer, bool *is_our_fault,
                      struct error *err)
{
    g_autofree void *buffer = g_malloc(CHUNK_BYTES);
    for (size_t got = CHUNK_BYTES; got == CHUNK_BYTES;) {
        *is_our_fault = !blob_reader_read(reader, buffer, CHUNK_BYTES, &got, err);
        if (*is_our_fault || !blob_writer_write(writer, buffer, got, err)) {
            return false;
        }
    }
    return blob_writer_commit(writer, err);
}

static bool send_file(struct shipment *shipment, size_t index, bool *is_our_fault,
                      struct error *err)
{
    const struct run *run = shipment->run;
    struct output output = {0};
    table_read(&output_table, json_array_get(run->harvest.outputs, index), TYPING_STRICT, &output,
               err);
    g_autoptr(GMutexLocker) turn =
        output.size > CHUNK_BYTES ? g_mutex_locker_new(&shipment->large) : NULL;
    if (index > shipment->end) {
        return true; /* The next round starts before it. */
    }
    int64_t offset = json_integer_value(json_array_get(run->harvest.offsets, index));
    g_autofree char *archive = outputs_key(run->ending.attempt);
    CLEANUP(blob_reader_drop)
    struct blob_reader *reader =
        blob_reader_new(run->services->store, archive, offset, output.size, err);
    *is_our_fault = !reader;
    g_autofree char *key = g_build_path("/", shipment->folder, output.path, NULL);
    CLEANUP(blob_writer_drop)
    struct blob_writer *writer = reader ? blob_writer_new(shipment->bucket, key, err) : NULL;
    return writer && copy_file(reader, writer, is_our_fault, err);
}

/* False if there is no more to do. */
static bool send_next(struct shipment *shipment)
{
    size_t index = shipment->next++;
    bool is_our_fault = false;
    struct error err;
    if (index < shipment->end && !send_file(shipment, index, &is_our_fault, &err)) {
        g_autoptr(GMutexLocker) held = g_mutex_locker_new(&shipment->failure);
        if (index < shipment->end) {
            shipment->end = index;
            shipment->run->deliveries.is_our_fault = is_our_fault;
            shipment->run->deliveries.err = err;
        }
    }
    return shipment->next < shipment->end;
}

static void *send_all(void *shipment)
{
    while (send_next(shipment)) {
    }
    return NULL;
}

/* The first file goes alone, so a bucket that refuses or is down is not asked eight times. */
static void ship(struct shipment *shipment)
{
    GThread *helpers[FILES_AT_ONCE - 1];
    size_t count = 0;
    send_next(shipment);
    while (count < G_N_ELEMENTS(helpers) && shipment->next + 1 < shipment->end &&
           (helpers[count] = g_thread_try_new("deliver", send_all, shipment, NULL))) {
        count++;
    }
    send_all(shipment);
    while (count > 0) {
        g_thread_join(helpers[--count]);
    }
}

static void deliver_rest(void *context)
{
    struct run *run = context;
    struct deliveries *state = &run->deliveries;
    struct shipment shipment = {
        .run = run, .next = state->done, .end = json_array_size(run->harvest.outputs)};
    state->is_our_fault = false;
    shipment.bucket = remote_bucket(run->remote, run->job->deliver_to, BUCKET_WRITE,
                                    &shipment.folder, &state->err);
    if (shipment.bucket) {
        ship(&shipment);
        state->rounds = shipment.end > state->done ? 0 : state->rounds;
        state->done = shipment.end;
    }
}

static pool_fn on_delivered;

static void start_round(struct run *run)
{
    run->calls_out++;
    pool_run(run->services->threads, deliver_rest, on_delivered, run);
}

static void on_delivered(void *context)
{
    struct run *run = context;
    struct deliveries *state = &run->deliveries;
    struct error *err = &state->err;
    if (!run_call_returned(run)) {
        return;
    }
    if (state->done == json_array_size(run->harvest.outputs) || run->ending.was_cancelled) {
        run_part_stored(run);
    } else if (err->kind == ERROR_UNAVAILABLE && state->is_our_fault) {
        /* That is no fault of the job's, so its time starts again. */
        run_warn(run, "deliver the job's outputs: %s", err->message);
        run_after(run, RETRY_MS, run_deliver);
    } else if (err->errnum == ECANCELED || state->is_our_fault) {
        run_break_off(run, err->message);
    } else if (err->kind == ERROR_UNAVAILABLE && ++state->rounds < MAX_ROUNDS) {
        run_after(run, RETRY_MS << (state->rounds - 1), start_round);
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
    } else {
        remote_grant_time(run_remote(run), run->job->limits.timeout_ms);
        start_round(run);
    }
}
