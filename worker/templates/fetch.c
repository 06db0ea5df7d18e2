#include "worker/templates/fetch.h"

#include <string.h>

#include "lib/base/cleanup.h"
#include "lib/base/fd.h"
#include "lib/tar/layer.h"
#include "schemas/template.h"
#include "state/objects.h"
#include "worker/sandbox/layer.h"

#define CHUNK_BYTES (256 * KIB)

struct fetch {
    struct blob_store *store;
    struct layer_origin origin;
    int64_t most_bytes;
    fetch_done *done;
    void *context;
    struct layer_import *import; /* NULL once it has ended or was cancelled */
    bool is_sending, is_cancelled;
    struct error unpack_error; /* of kind 0 for none */

    _Atomic int64_t sent_bytes;

    /* The thread's, while it sends. */
    int fd;
    struct blob_reader *reader;
    struct hasher *hasher;
    int64_t bytes;
    bool is_sent, was_cut_off;
    struct error send_error;
};

struct digest_hex layer_name(const struct layer_origin *origin)
{
    g_autofree char *text =
        g_strdup_printf("%s %d %s", origin->project, origin->form, origin->digest.text);
    return digest_to_hex(digest_of(text, strlen(text)));
}

static bool read_stored(void *context, void *buffer, size_t size, size_t *got, struct error *err)
{
    struct fetch *fetch = context;
    if (!blob_reader_read(fetch->reader, buffer, size, got, err)) {
        return false;
    }
    hasher_add(fetch->hasher, buffer, *got);
    return true;
}

static bool write_to_tar(void *context, const void *data, size_t size, struct error *err)
{
    struct fetch *fetch = context;
    fetch->sent_bytes += (int64_t)size;
    fetch->was_cut_off = !fd_write_all(fetch->fd, data, size, err);
    return !fetch->was_cut_off;
}

static bool send_as_file(struct fetch *fetch, struct error *err)
{
    fetch->bytes = blob_reader_size(fetch->reader);
    if (fetch->bytes > fetch->most_bytes) {
        return error_set(err, ERROR_TOO_LARGE, "it is larger than %s",
                         units_round_size(fetch->most_bytes).text);
    }
    CLEANUP(tar_member_drop) struct archive_entry *member = archive_entry_new();
    archive_entry_copy_pathname(member, MOUNTED_FILE);
    archive_entry_set_mode(member, AE_IFREG | (fetch->origin.form == FORM_PROGRAM ? 0755 : 0644));
    archive_entry_set_size(member, fetch->bytes);
    CLEANUP(tar_writer_drop)
    struct tar_writer *writer = tar_writer_new((struct byte_sink){write_to_tar, fetch}, false);
    return tar_writer_add(writer, member, (struct byte_source){read_stored, fetch}, err) &&
           tar_writer_finish(writer, err);
}

static bool send_as_tar(struct fetch *fetch, struct error *err)
{
    enum layer_form form = fetch->origin.form;
    if (form == FORM_FILE || form == FORM_PROGRAM) {
        return send_as_file(fetch, err);
    }
    return layer_rewrite((struct byte_source){read_stored, fetch},
                         (struct byte_sink){write_to_tar, fetch},
                         form == FORM_FOLDER ? LAYER_TO_FOLDER : LAYER_TO_OVERLAY,
                         fetch->most_bytes, &fetch->bytes, err);
}

static bool check_digest(struct fetch *fetch, struct error *err)
{
    g_autofree void *rest = g_malloc(CHUNK_BYTES);
    for (size_t got = CHUNK_BYTES; got == CHUNK_BYTES;) {
        if (!read_stored(fetch, rest, CHUNK_BYTES, &got, err)) {
            return false;
        }
    }
    return g_str_equal(digest_to_hex(hasher_finish(fetch->hasher)).text,
                       fetch->origin.digest.text) ||
           error_set(err, ERROR_INVALID, "the stored bytes do not have that SHA-256");
}

static struct blob_reader *open_stored(const struct fetch *fetch, struct error *err)
{
    const struct layer_origin *origin = &fetch->origin;
    g_autofree char *key = layer_key(origin->digest.text);
    g_autofree char *blob = g_strconcat(DIGEST_PREFIX, origin->digest.text, NULL);
    return origin->form == FORM_BASE ? blob_reader_new(fetch->store, key, 0, BLOB_TO_END, err)
                                     : upload_open(fetch->store, origin->project, blob, 0, err);
}

static void send_layer(void *context)
{
    struct fetch *fetch = context;
    struct error *err = &fetch->send_error;
    CLEANUP(blob_reader_drop) struct blob_reader *reader = fetch->reader = open_stored(fetch, err);
    CLEANUP(hasher_drop) struct hasher *hasher = fetch->hasher = hasher_new();
    fetch->is_sent = reader && hasher && send_as_tar(fetch, err) && check_digest(fetch, err);
    if (reader && !fetch->is_sent) {
        error_record_context(err, DIGEST_PREFIX "%s", fetch->origin.digest.text);
    }
}

static void conclude(struct fetch *fetch)
{
    if (fetch->is_sending || fetch->import) {
        return;
    }
    g_autofree struct fetch *ended = fetch;
    const struct error *err = !ended->is_sent && !ended->was_cut_off ? &ended->send_error
                              : ended->unpack_error.kind != 0        ? &ended->unpack_error
                                                                     : NULL;
    if (ended->is_cancelled) {
        ended->done(ended->context, 0, NULL);
    } else {
        ended->done(ended->context, MAX(ended->bytes, 1), err);
    }
}

static void on_sent(void *context)
{
    struct fetch *fetch = context;
    fd_close(&fetch->fd);
    if (fetch->import && fetch->is_sent) {
        layer_import_commit(fetch->import, fetch->bytes);
    } else if (!fetch->was_cut_off) {
        g_clear_pointer(&fetch->import, layer_import_free);
    }
    fetch->is_sending = false;
    conclude(fetch);
}

static void on_unpacked(void *context, const struct error *err)
{
    struct fetch *fetch = context;
    fetch->unpack_error = err ? *err : (struct error){0};
    g_clear_pointer(&fetch->import, layer_import_free);
    conclude(fetch);
}

static struct fetch *begin(struct fetch *fetch, struct pool *threads)
{
    if (!fetch->import) {
        g_free(fetch);
        return NULL;
    }
    fetch->is_sending = true;
    pool_run(threads, send_layer, on_sent, fetch);
    return fetch;
}

struct fetch *fetch_start(const struct worker_services *services, struct pool *threads,
                          const struct layer_origin *origin, int64_t most_bytes, fetch_done *done,
                          void *context, struct error *err)
{
    struct fetch *fetch = g_new(struct fetch, 1);
    *fetch = (struct fetch){services->store, *origin, most_bytes, done, .context = context};
    fetch->import = layer_import_start(services->sandboxes, layer_name(origin).text, &fetch->fd,
                                       on_unpacked, fetch, err);
    return begin(fetch, threads);
}

struct fetch *fetch_into(const struct worker_services *services, struct pool *threads,
                         const struct layer_origin *origin, struct sandbox *live, fetch_done *done,
                         void *context, struct error *err)
{
    struct fetch *fetch = g_new(struct fetch, 1);
    *fetch = (struct fetch){services->store, *origin, LAYER_MAX_BYTES, done, .context = context};
    fetch->import = layer_import_into(live, &fetch->fd, on_unpacked, fetch, err);
    return begin(fetch, threads);
}

int64_t fetch_bytes_so_far(const struct fetch *fetch)
{
    return fetch->sent_bytes;
}

void fetch_cancel(struct fetch *fetch)
{
    if (fetch->is_sending) {
        fetch->is_cancelled = true;
        g_clear_pointer(&fetch->import, layer_import_free);
    }
}
