/* An input's bytes, from wherever they come. Everything here blocks. */
#pragma once

#include "lib/blob/blob.h"
#include "lib/wire/entry.h"

struct feed {
    /* Fills `buffer`: *got is less than `size` only at the end. */
    bool (*read)(void *context, void *buffer, size_t size, size_t *got, struct error *err);
    void *context;
    int64_t size; /* or -1 if it is not known */
};

struct feed feed_of_blob(struct blob_reader *reader, int64_t size);

/* Writes the bytes as they are, and adds to *copied as it goes. */
bool feed_copy(const struct feed *feed, int fd, int64_t *copied, struct error *err);

/* Writes them to an entry stream, as the file that `entry` names. */
bool feed_send(const struct feed *feed, struct entry entry, int fd, struct error *err);

/* Takes `bytes` from what is left of limits.disk. Past it: ERROR_TOO_LARGE, with the errnum ENOSPC.
 */
bool feed_take_room(int64_t *room_bytes, int64_t bytes, struct error *err);
