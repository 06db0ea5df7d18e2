/*
 * What a dispatcher and a file errand of init say to each other: a row of frames each way. The
 * dispatcher's first is the order. Texts are any bytes but zero, not only UTF-8.
 *
 * A regular file travels as FILE_FRAME_FACTS, any number of FILE_FRAME_DATA, and FILE_FRAME_SEAL,
 * so one that was cut short is noticed.
 */
#pragma once

#include "lib/base/error.h"
#include "lib/wire/buffer.h"

#define FILE_HEADER_SIZE 10
#define FILE_BODY_MAX ((size_t)64 * 1024) /* of any frame but FILE_FRAME_DATA */
#define FILE_PATH_MAX 4095
#define FILE_METADATA_MAX ((size_t)4096)
#define FILE_MODE_USUAL 0xffff /* to write: that of the file that is there, or else 0644 */
#define FILE_TIME_NOW INT64_MIN

/* As an errand's second word: permissions do not hold it back, and yet it is the user. */
#define FILE_ERRAND_MIGHTY "mighty"

enum file_frame_kind {
    FILE_FRAME_ORDER = 1,
    FILE_FRAME_FACTS,
    FILE_FRAME_DATA,
    FILE_FRAME_SEAL,
    FILE_FRAME_CHANGE,
};

struct file_order {
    const char *path;
    const char *other;      /* where to move it; or a watcher's id */
    int64_t depth;          /* how many levels of a folder to list or watch */
    int64_t offset, length; /* what to read */
};

enum file_type {
    FILE_ABSENT,
    FILE_REGULAR,
    FILE_FOLDER,
    FILE_LINK,
    FILE_OTHER,
    FILE_HARD_LINK, /* only into a sandbox: one more name for `target` */
};

struct file_facts {
    enum file_type type;
    uint32_t mode; /* 07777 at most, or FILE_MODE_USUAL */
    int64_t size;
    int64_t modified_ms; /* or FILE_TIME_NOW */
    const char *path, *owner, *group;
    const char *target;           /* of a link, as it is written */
    const char *resolved;         /* where that leads in the end, if anywhere */
    enum file_type resolved_type; /* and what is there */
    struct cursor metadata;       /* strings: a name, its value, the next name... */
};

enum file_change {
    FILE_CREATED,
    FILE_WRITTEN,
    FILE_REMOVED,
    FILE_RENAMED, /* away from this name: the new one is FILE_CREATED */
    FILE_ATTRIBUTES_CHANGED,
    FILE_CHANGES_LOST,
};

/* A text may be NULL when it is written, and is "" when it is read. */
struct file_frame {
    enum file_frame_kind kind;
    struct file_order order;
    struct file_facts facts; /* also of a change */
    enum file_change change;
    const char *name;   /* of what has changed, below the watched folder */
    struct cursor data; /* some of a FILE_FRAME_DATA's bytes */
};

/* Of FILE_FRAME_DATA it puts the header alone, for `data.left` bytes that the caller sends next. */
void file_frame_put(struct buffer *out, const struct file_frame *frame);

/* Finds frames in hostile bytes that come in any pieces. All zeroes is a new one. */
struct file_decoder {
    struct buffer held; /* of the frame in hand */
    size_t spent;       /* how much of that the last frame borrows */
    size_t data_left;   /* a caller that moves those bytes itself may count this down */
};

void file_decoder_clear(struct file_decoder *decoder);

/* How many bytes it can take next without reading past a frame. */
size_t file_decoder_wanted(const struct file_decoder *decoder);

/* Whether the bytes so far were whole frames. */
bool file_decoder_is_idle(const struct file_decoder *decoder);

/*
 * Takes from `in` up to the end of a frame, which borrows until the next call. Its kind is 0 if
 * `in` ran out first. Data is not copied, and comes in as many frames as it came in pieces.
 */
bool file_decoder_next(struct file_decoder *decoder, struct cursor *in, struct file_frame *frame,
                       struct error *err);
