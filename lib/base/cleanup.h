/* Locals that clean themselves up when they leave scope. */
#pragma once

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

/* Closes *fd unless it is negative, and sets it to -1. Keeps errno. */
static inline void fd_close(int *fd)
{
    int saved = errno;
    if (*fd >= 0) {
        close(*fd);
    }
    *fd = -1;
    errno = saved;
}

/* Takes the descriptor out of an AUTO_CLOSE local. */
static inline int fd_steal(int *fd)
{
    int stolen = *fd;
    *fd = -1;
    return stolen;
}

static inline void pointer_free(void *pointer)
{
    free(*(void **)pointer);
}

#define CLEANUP(function) __attribute__((cleanup(function)))
#define AUTO_CLOSE CLEANUP(fd_close)
#define AUTO_FREE CLEANUP(pointer_free)
