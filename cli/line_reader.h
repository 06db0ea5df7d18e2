/* The lines of a file or a pipe, one at a time. LF, CRLF and CR each end one. */
#pragma once

#include "cli/member.h"
#include "lib/base/error.h"
#include "lib/base/units.h"

/* Of one line, or of all that is kept. */
#define LINE_READER_MAX_BYTES (64 * MIB)

enum reading {
    READING_GOT,
    READING_LATE, /* nothing came before the deadline */
    READING_ENDED,
    READING_FAILED,
};

struct line_reader {
    int fd;             /* borrowed */
    GString *buffer;    /* all of the input so far, while `keeps` is set */
    bool keeps;         /* true at first, so that line_reader_rewind() works on a pipe */
    size_t number;      /* of the last line, from 1 */
    int64_t read_bytes; /* from the descriptor */

    /* Private. */
    size_t start, scanned;
    bool has_ended, follows_cr;
};

struct line_reader line_reader_start(int fd);
void line_reader_clear(struct line_reader *reader);

/* The next line that is not blank, valid until the next call. The deadline is on clock_boot_ms().
 */
enum reading line_reader_next(struct line_reader *reader, int64_t deadline_ms, struct span *line,
                              struct error *err);

/* These two need `keeps`. The first goes back to line 1, and keeps nothing from then on. */
void line_reader_rewind(struct line_reader *reader);
bool line_reader_fill(struct line_reader *reader, struct error *err);
