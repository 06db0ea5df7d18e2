/* An errand's end of lib/wire/files.h, on its standard streams. Everything here blocks. */
#pragma once

#include "lib/wire/files.h"
#include "sandbox/init/files/draft.h"

/* All zeroes is a new one. */
struct talk {
    struct file_decoder decoder;
    struct buffer unsent;
    struct backlog backlog; /* of the files that it has brought */
};

/* The next frame, which borrows until the next call. Its kind is 0 at the end of the input. */
bool talk_take(struct talk *talk, struct file_frame *frame, struct error *err);
bool talk_expect(struct talk *talk, enum file_frame_kind kind, struct file_frame *frame,
                 struct error *err);

/* A file's next bytes. Fewer than `size` mean that its seal has come. */
bool talk_take_data(struct talk *talk, void *data, size_t size, size_t *got, struct error *err);

/* May keep the frame back until the next flush. */
bool talk_put(struct talk *talk, const struct file_frame *frame, struct error *err);
bool talk_flush(struct talk *talk, struct error *err);

/* That stretch of a file, and the seal. Fails if the file ends first. */
bool talk_put_data(struct talk *talk, int fd, int64_t offset, int64_t length, struct error *err);
