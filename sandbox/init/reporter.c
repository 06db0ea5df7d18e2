#include "sandbox/init/reporter.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "lib/base/cleanup.h"

#define OPEN_FLAGS (O_RDONLY | O_NONBLOCK | O_CLOEXEC)
#define CHUNK_BYTES 4096

/* Enough to empty a pipe of the usual size, and few enough that a flood starves nothing. */
#define READS_MAX 18

bool reporter_open(struct reporter *reporter, const char *path, struct error *err)
{
    *reporter = (struct reporter){.fd = open(path, OPEN_FLAGS)};
    /* The node serves one sandbox after another, and a pipe sent over a socket outlives its own. */
    char stale[CHUNK_BYTES];
    while (reporter->fd >= 0 && read(reporter->fd, stale, sizeof stale) > 0) {
    }
    return reporter->fd >= 0 || error_from_errno(err, "open %s", path);
}

static void end_line(struct reporter *reporter)
{
    if (reporter->partial_size > 0) {
        memcpy(reporter->newest, reporter->partial, reporter->partial_size);
        reporter->newest_size = reporter->partial_size;
    }
    reporter->partial_size = 0;
}

static void take_byte(struct reporter *reporter, char byte)
{
    bool is_indent = reporter->partial_size == 0 && (byte == ' ' || byte == '\t');
    if (byte == '\n' || byte == '\r') {
        end_line(reporter);
    } else if (!is_indent && reporter->partial_size < PROGRESS_LINE_MAX) {
        reporter->partial[reporter->partial_size++] = byte;
    }
}

/* A pipe whose writers have gone polls as hung up for ever, unless it is opened anew. */
static void await_next_writer(struct reporter *reporter)
{
    AUTO_CLOSE int spent = reporter->fd;
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", spent);
    reporter->fd = open(path, OPEN_FLAGS);
}

void reporter_read(struct reporter *reporter)
{
    char chunk[CHUNK_BYTES];
    ssize_t count = 1;
    for (int reads = 0; count > 0 && reads < READS_MAX; reads++) {
        count = read(reporter->fd, chunk, sizeof chunk);
        for (ssize_t i = 0; i < count; i++) {
            take_byte(reporter, chunk[i]);
        }
    }
    if (count == 0) {
        end_line(reporter);
        await_next_writer(reporter);
    }
}

void reporter_send(struct reporter *reporter, struct channel *channel, uint32_t task)
{
    if (!reporter->is_muted && reporter->newest_size > 0) {
        channel_send(channel, FRAME_PROGRESS, task, reporter->newest, reporter->newest_size);
        reporter->newest_size = 0;
        reporter->is_muted = true;
    }
}
