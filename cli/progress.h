/* One line on standard error, if that is a terminal, for work that takes a while. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct progress {
    const char *verb, *name; /* borrowed */
    bool counts_jobs;        /* and not bytes */
    int64_t total;           /* negative if not known */
    int64_t done;
    int64_t started_ms, due_ms;
    bool drawn;
};

struct progress progress_start(const char *verb, const char *name, int64_t total);
void progress_add(struct progress *progress, size_t amount);

/* Erases the line. */
void progress_clear(struct progress *progress);

/* Appends "[====      ] ". */
void progress_append_bar(GString *text, double fraction);

struct screen {
    int lines, columns;
};

/* The size of standard error's terminal. */
struct screen progress_screen(void);

/* A copy, to be freed, that is clean and short enough not to wrap, so that it can be erased. */
char *progress_fit(const char *line);
