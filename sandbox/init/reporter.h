/*
 * The named pipe that a command writes its progress to. Init always reads it, so a writer never
 * waits, and keeps only the newest line. After each report it waits to be asked for another.
 */
#pragma once

#include "lib/wire/message.h"

struct reporter {
    int fd;
    bool is_muted; /* until the worker asks again */
    size_t partial_size, newest_size;
    char partial[PROGRESS_LINE_MAX], newest[PROGRESS_LINE_MAX];
};

#define REPORTER_NONE ((struct reporter){.fd = -1})

/* Drops whatever the pipe holds. */
bool reporter_open(struct reporter *reporter, const char *path, struct error *err);

/* A line ends at a line break, or when the last writer closes the pipe. */
void reporter_read(struct reporter *reporter);

/* Sends the newest line, if there is one and it is not muted. */
void reporter_send(struct reporter *reporter, struct channel *channel, uint32_t task);
