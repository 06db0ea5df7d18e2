/* Reads the events of init's process, which are hostile, and gives back init's own frames. */
#pragma once

#include "lib/wire/message.h"

/* Starts as EVENTS_NONE. */
struct events {
    struct buffer received;
    struct channel channel; /* the frames that are for the worker gather in its `unsent` */
    int64_t pid;
    bool has_greeted;
    struct usage_message usage; /* the latest */
    char complaint[200];        /* the start of its stderr */
};

#define EVENTS_NONE ((struct events){.channel = {.fd = -1, .payload_max = FRAME_DATA_MAX}})

/* Takes the stream's next bytes. Fails if they are malformed, or say that init has ended. */
bool events_feed(struct events *events, const void *data, size_t size, struct error *err);

/* Leaves the channel's descriptor open. */
void events_clear(struct events *events);
