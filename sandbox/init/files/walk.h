/* A walk over what a folder holds, by name, to any depth and with one descriptor. */
#pragma once

#include <stdint.h>
#include <sys/stat.h>

#include "lib/base/error.h"

struct walk_step {
    int folder_fd; /* which holds `name` */
    const char *name;
    const char *path;     /* may be longer than a system call takes */
    const char *relative; /* the part of that below the top */
    struct stat status;   /* of a link, and not of its target */
};

typedef bool walk_visit(void *context, const struct walk_step *step, struct error *err);

struct walk {
    int64_t depth;     /* 1 for the top's own members alone */
    bool is_lenient;   /* passes over what it may not read below the top */
    walk_visit *enter; /* for every member; before those of its own, if it is still there then */
    walk_visit *leave; /* after those, for each folder that it went into; may be NULL */
    void *context;
};

/* Follows a link at `top` alone. What vanishes meanwhile is passed over. */
bool walk_run(const struct walk *walk, const char *top, struct error *err);
