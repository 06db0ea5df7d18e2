#include "worker/run/feed.h"

#include <errno.h>

#include "lib/base/fd.h"

#define CHUNK_BYTES (256 * KIB)
#define PIECE_BYTES MIB

static bool read_blob(void *reader, void *buffer, size_t size, size_t *got, struct error *err)
{
    return blob_reader_read(reader, buffer, size, got, err);
}

struct feed feed_of_blob(struct blob_reader *reader, int64_t size)
{
    return (struct feed){read_blob, reader, size};
}

bool feed_copy(const struct feed *feed, int fd, int64_t *copied, struct error *err)
{
    g_autofree void *buffer = g_malloc(CHUNK_BYTES);
    for (size_t got = CHUNK_BYTES; got == CHUNK_BYTES;) {
        if (!feed->read(feed->context, buffer, CHUNK_BYTES, &got, err) ||
            !fd_write_all(fd, buffer, got, err)) {
            return false;
        }
        *copied += (int64_t)got;
    }
    return true;
}

/* An entry starts with its size, so each piece is one. */
static bool send_pieces(const struct feed *feed, struct entry entry, int fd, struct error *err)
{
    g_autofree void *buffer = g_malloc(PIECE_BYTES);
    for (size_t got = PIECE_BYTES; got == PIECE_BYTES; entry.kind = ENTRY_MORE) {
        if (!feed->read(feed->context, buffer, PIECE_BYTES, &got, err)) {
            return false;
        }
        entry.size = (int64_t)got;
        if (!entry_write(fd, &entry, err) || !fd_write_all(fd, buffer, got, err)) {
            return false;
        }
    }
    return true;
}

bool feed_send(const struct feed *feed, struct entry entry, int fd, struct error *err)
{
    entry.size = feed->size;
    return feed->size < 0 ? send_pieces(feed, entry, fd, err)
                          : entry_write(fd, &entry, err) && feed_copy(feed, fd, &(int64_t){0}, err);
}

bool feed_take_room(int64_t *room_bytes, int64_t bytes, struct error *err)
{
    if (bytes > *room_bytes) {
        error_record(err, ERROR_TOO_LARGE, "it is larger than limits.disk");
        err->errnum = ENOSPC;
        return false;
    }
    *room_bytes -= MAX(bytes, 0);
    return true;
}
