#include "sandbox/init/files/talk.h"

#include <sys/param.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "lib/base/fd.h"
#include "lib/base/units.h"

#define BATCH_BYTES ((size_t)(32 * KIB))

static bool fail_as_cut(struct error *err)
{
    return error_set(err, ERROR_INVALID, "the stream of files was cut short");
}

bool talk_take(struct talk *talk, struct file_frame *frame, struct error *err)
{
    struct file_decoder *decoder = &talk->decoder;
    *frame = (struct file_frame){0};
    while (frame->kind == 0 && decoder->data_left == 0) {
        uint8_t bytes[1024];
        struct cursor in = {.next = bytes};
        size_t wanted = MIN(file_decoder_wanted(decoder), sizeof bytes);
        if (!fd_read_full(STDIN_FILENO, bytes, wanted, &in.left, err)) {
            return false;
        }
        if (in.left == 0) {
            return file_decoder_is_idle(decoder) || fail_as_cut(err);
        }
        if (!file_decoder_next(decoder, &in, frame, err)) {
            return false;
        }
    }
    frame->kind = frame->kind ?: FILE_FRAME_DATA;
    return true;
}

bool talk_expect(struct talk *talk, enum file_frame_kind kind, struct file_frame *frame,
                 struct error *err)
{
    return talk_take(talk, frame, err) && (frame->kind == kind || fail_as_cut(err));
}

bool talk_take_data(struct talk *talk, void *data, size_t size, size_t *got, struct error *err)
{
    for (*got = 0; *got < size;) {
        struct file_frame frame;
        if (!talk_take(talk, &frame, err)) {
            return false;
        }
        if (frame.kind != FILE_FRAME_DATA) {
            return frame.kind == FILE_FRAME_SEAL || fail_as_cut(err);
        }
        size_t wanted = MIN(size - *got, talk->decoder.data_left), count;
        if (!fd_read_full(STDIN_FILENO, (char *)data + *got, wanted, &count, err) ||
            (count < wanted && !fail_as_cut(err))) {
            return false;
        }
        talk->decoder.data_left -= count;
        *got += count;
    }
    return true;
}

bool talk_flush(struct talk *talk, struct error *err)
{
    size_t size = buffer_size(&talk->unsent);
    bool is_sent = fd_write_all(STDOUT_FILENO, buffer_bytes(&talk->unsent), size, err);
    buffer_consume(&talk->unsent, size);
    return is_sent;
}

bool talk_put(struct talk *talk, const struct file_frame *frame, struct error *err)
{
    file_frame_put(&talk->unsent, frame);
    return buffer_size(&talk->unsent) < BATCH_BYTES || talk_flush(talk, err);
}

/* A short stretch joins the batch. A long one goes from the page cache to the pipe uncopied. */
static ssize_t put_some(struct talk *talk, int fd, off_t offset, size_t length, bool is_short)
{
    if (!is_short) {
        return sendfile(STDOUT_FILENO, fd, &offset, length);
    }
    ssize_t count = pread(fd, buffer_reserve(&talk->unsent, length), length, offset);
    buffer_commit(&talk->unsent, (size_t)MAX(count, 0));
    return count;
}

bool talk_put_data(struct talk *talk, int fd, int64_t offset, int64_t length, struct error *err)
{
    bool is_short = (size_t)length < BATCH_BYTES;
    if (!talk_put(talk, &(struct file_frame){FILE_FRAME_DATA, .data.left = (size_t)length}, err) ||
        !(is_short || talk_flush(talk, err))) {
        return false;
    }
    for (int64_t done = 0; done < length;) {
        ssize_t count = put_some(talk, fd, offset + done, (size_t)(length - done), is_short);
        if (count <= 0) {
            return count == 0 ? error_set(err, ERROR_CONFLICT, "it shrank while it was read")
                              : error_from_errno(err, "read");
        }
        done += count;
    }
    return talk_put(talk, &(struct file_frame){.kind = FILE_FRAME_SEAL}, err);
}
