/* The command line of `mayfly run`. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

struct run_options {
    json_t *job;        /* checked, with an id, and still without inputs and stdin */
    GHashTable *inputs; /* path below /job: local path */
    GHashTable *mounts; /* likewise, for inputs to mount */
    char *output_folder;
    gboolean no_stdin, as_json;
};

/* Fills `options`, which must start zeroed. On a mistake prints it and returns false. */
bool run_options_parse(struct run_options *options, int argc, char **argv);

void run_options_clear(struct run_options *options);

/* Whether one of `inputs` is for the worker to fetch, and not a local path. */
bool input_is_url(const char *word);
