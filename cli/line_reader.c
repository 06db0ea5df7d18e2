#include "cli/line_reader.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "cli/input_file.h"
#include "lib/base/clock.h"

#define PIECE_BYTES (64 * KIB)

struct line_reader line_reader_start(int fd)
{
    return (struct line_reader){.fd = fd, .buffer = g_string_new(""), .keeps = true};
}

void line_reader_clear(struct line_reader *reader)
{
    if (reader->buffer) {
        g_string_free(g_steal_pointer(&reader->buffer), true);
    }
}

static bool is_ready_by(int fd, int64_t deadline_ms)
{
    int64_t left_ms = deadline_ms - clock_boot_ms();
    int timeout_ms = left_ms > INT_MAX ? -1 : (int)MAX(left_ms, 0);
    return poll(&(struct pollfd){fd, POLLIN, 0}, 1, timeout_ms) != 0;
}

static enum reading read_more(struct line_reader *reader, int64_t deadline_ms, struct error *err)
{
    if (!reader->keeps) {
        g_string_erase(reader->buffer, 0, (gssize)reader->start);
        reader->scanned -= reader->start;
        reader->start = 0;
    }
    if (reader->buffer->len > LINE_READER_MAX_BYTES) {
        error_record(err, ERROR_TOO_LARGE,
                     "a document or a line is larger than %s; JSON Lines, with one job on each "
                     "line, may be of any length",
                     units_format_size(LINE_READER_MAX_BYTES).text);
        return READING_FAILED;
    }
    if (!is_ready_by(reader->fd, deadline_ms)) {
        return READING_LATE;
    }
    char piece[PIECE_BYTES];
    ssize_t got = TEMP_FAILURE_RETRY(read(reader->fd, piece, sizeof piece));
    if (got < 0) {
        error_record_errno(err, "read");
        return READING_FAILED;
    }
    g_string_append_len(reader->buffer, piece, got);
    reader->read_bytes += got;
    reader->has_ended = got == 0;
    return READING_GOT;
}

/* Takes the next line out of the buffer, if all of it is there. */
static bool take_line(struct line_reader *reader, struct span *line)
{
    const char *text = reader->buffer->str;
    size_t size = reader->buffer->len;
    if (reader->follows_cr && reader->start < size) {
        reader->scanned = reader->start += text[reader->start] == '\n';
        reader->follows_cr = false;
    }
    size_t end = reader->scanned;
    while (end < size && text[end] != '\n' && text[end] != '\r') {
        end++;
    }
    reader->scanned = end;
    if (end == size && (!reader->has_ended || reader->start == size)) {
        return false;
    }
    *line = (struct span){text + reader->start, text + end};
    reader->follows_cr = text[end] == '\r';
    reader->scanned = reader->start = MIN(end + 1, size);
    reader->number++;
    return true;
}

/* Files that were joined end to end have a byte order mark where each began. */
static bool trim_to_text(struct span *line)
{
    if (strncmp(line->start, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0) {
        line->start += strlen(BYTE_ORDER_MARK);
    }
    line->start += strspn(line->start, " \t");
    return line->start < line->end;
}

enum reading line_reader_next(struct line_reader *reader, int64_t deadline_ms, struct span *line,
                              struct error *err)
{
    enum reading reading = READING_GOT;
    while (reading == READING_GOT) {
        if (!take_line(reader, line)) {
            reading = reader->has_ended ? READING_ENDED : read_more(reader, deadline_ms, err);
        } else if (trim_to_text(line)) {
            break;
        }
    }
    return reading;
}

void line_reader_rewind(struct line_reader *reader)
{
    reader->start = reader->scanned = reader->number = 0;
    reader->keeps = reader->follows_cr = false;
}

bool line_reader_fill(struct line_reader *reader, struct error *err)
{
    while (!reader->has_ended) {
        if (read_more(reader, INT64_MAX, err) == READING_FAILED) {
            return false;
        }
    }
    return true;
}
