/* The changes in a folder, from inotify, as frames. It lasts as long as its process. */
#pragma once

#include "sandbox/init/files/facts.h"

#define WATCH_FRAMES_MAX_BYTES ((size_t)2 * 1024 * 1024)
#define WATCH_LANDINGS 16

struct watch {
    int fd; /* readable when there is something to collect */
    struct buffer *frames;
    bool is_over; /* the folder has gone */

    /* Private. */
    const char *top;
    int top_id;
    bool is_recursive;
    void *folders; /* a tree of search.h */
    size_t folder_count;
    struct landing {
        uint32_t cookie;
        bool is_new;
    } landings[WATCH_LANDINGS];
    struct facts_text text;
};

/* Borrows the order's path, and `frames`. A depth above 1 takes in all that is below. */
bool watch_start(struct watch *watch, const struct file_order *order, struct buffer *frames,
                 struct error *err);

/*
 * Adds what has happened to `frames`, without waiting. If they grow too many, or the kernel's queue
 * does, one FILE_CHANGES_LOST takes the place of them all.
 */
void watch_collect(struct watch *watch);
