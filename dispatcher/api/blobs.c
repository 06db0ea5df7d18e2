/* PUT /v1/blobs */
#include "dispatcher/api/blobs.h"

#include "dispatcher/api/routes.h"
#include "state/blob_hints.h"

#define CHUNK_BYTES MIB
#define MOST_HELD_BYTES (10 * MIB) /* a chunk, and a part on its way to S3 */

struct storing {
    blob_received *received;
    struct upload *upload; /* NULL once it is committed or given up */
    GBytes *chunk;
    int64_t size;
    struct digest_hex digest;
    struct copy copy;
    bool has_failed;
    struct error err;
};

static bool check_size(int64_t size, struct error *err)
{
    return size <= BLOB_MAX_BYTES || error_set(err, ERROR_TOO_LARGE, "a blob can be %s at most",
                                               units_format_size(BLOB_MAX_BYTES).text);
}

static void store_chunk(void *context)
{
    struct storing *storing = ((struct call *)context)->work;
    g_autoptr(GBytes) chunk = g_steal_pointer(&storing->chunk);
    bool is_last = !chunk || g_bytes_get_size(chunk) < CHUNK_BYTES;
    storing->size += chunk ? (int64_t)g_bytes_get_size(chunk) : 0;
    storing->has_failed =
        !chunk || !check_size(storing->size, &storing->err) ||
        !upload_write(storing->upload, chunk, &storing->err) ||
        (is_last && !upload_commit(storing->upload, &storing->digest, &storing->err));
    if (storing->has_failed || is_last) {
        storing->copy = *upload_copy(storing->upload);
        g_clear_pointer(&storing->upload, upload_free);
    }
}

static http_read_fn on_chunk;

static void ignore(void *context, const struct redis_reply *reply, const struct error *err)
{
    (void)context, (void)reply, (void)err;
}

static void on_stored(void *context)
{
    struct call *call = context;
    struct storing *storing = call->work;
    if (storing->has_failed) {
        call_fail(call, &storing->err);
    } else if (storing->upload) {
        http_request_read(call->request, CHUNK_BYTES, on_chunk, call);
    } else {
        g_autofree struct storing *stored = g_steal_pointer(&call->work);
        if (!stored->copy.is_link) {
            state_hint_blob(call->services->state, &stored->copy, ignore, NULL);
        }
        stored->received(call, stored->digest, stored->size);
    }
}

static void on_chunk(struct http_request *request, GBytes *chunk, const struct error *failure,
                     void *context)
{
    (void)request;
    struct call *call = context;
    struct storing *storing = call->work;
    if (failure) {
        storing->err = *failure;
    } else {
        storing->chunk = g_bytes_ref(chunk);
    }
    /* Giving an upload up blocks too. */
    pool_run(call->services->pool, store_chunk, on_stored, call);
}

void blobs_receive(struct call *call, blob_received *received)
{
    struct storing *storing = call_start_work(call, sizeof *storing, NULL);
    storing->received = received;
    int64_t length = http_request_length(call->request);
    int64_t held = length == HTTP_LENGTH_UNKNOWN ? MOST_HELD_BYTES : MIN(length, MOST_HELD_BYTES);
    if (!check_size(length, &storing->err) || !call_reserve(call, held, &storing->err)) {
        call_fail(call, &storing->err);
        return;
    }
    storing->upload = upload_new(call->services->store, call->project,
                                 objects_grace_ms(call->services->settings));
    http_request_read(call->request, CHUNK_BYTES, on_chunk, call);
}

static void answer(struct call *call, struct digest_hex digest, int64_t size)
{
    call->status = 201;
    call_reply(call,
               json_pack("{ss+ sI}", "blob", "sha256:", digest.text, "size", (json_int_t)size));
}

void blobs_store(struct call *call)
{
    blobs_receive(call, answer);
}
