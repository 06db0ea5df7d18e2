/* An errand's end of lib/wire/files.h, on its standard streams. Everything here blocks. */
#pragma once

#include "lib/wire/files.h"

/* All zeroes is a new one. */
struct talk {
    struct file_decoder decoder;
    struct buffer unsent;
};

/*
 * The next frame, which borrows until the next call. Its kind is 0 at the end of the input. That of
 * FILE_FRAME_DATA is a sign to call talk_take_data() until `decoder.data_left` is 0.
 */
bool talk_take(struct talk *talk, struct file_frame *frame, struct error *err);
bool talk_expect(struct talk *talk, enum file_frame_kind kind, struct file_frame *frame,
                 struct error *err);

/* Moves some of the data that is due into a file. */
bool talk_take_data(struct talk *talk, int fd, struct error *err);

/* May keep the frame back until the next flush. */
bool talk_put(struct talk *talk, const struct file_frame *frame, struct error *err);
bool talk_flush(struct talk *talk, struct error *err);

/* That stretch of a file, and the seal. Fails if the file ends first. */
bool talk_put_data(struct talk *talk, int fd, int64_t offset, int64_t length, struct error *err);
