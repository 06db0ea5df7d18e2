/*
 * What a command takes. Its tables exist only while it runs, so this reads its --help: the manual
 * page and the completions can say nothing else than that does.
 */
#pragma once

#include <glib.h>

#include "lib/base/error.h"

/* A command, a verb or an option. What it lacks is "". */
struct outline_row {
    char *letter; /* "-m" */
    char *name;   /* "status", "--memory" */
    char *value;  /* "SIZE" */
    char *help;
};

struct outline {
    char *usage; /* "mayfly status [OPTION]... ID" */
    char *summary;
    GPtrArray *commands, *options; /* of rows */
};

/* Runs `mayfly PATH --help`. `path` is "", or names that outlines gave, each after a space. */
struct outline *outline_new(const char *path, struct error *err);

/* For CLEANUP(): frees *slot. */
void outline_drop(struct outline **slot);
