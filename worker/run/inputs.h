/*
 * Brings a job's inputs to its sandbox. ERROR_INVALID, ERROR_TOO_LARGE, ERROR_NOT_FOUND and
 * ERROR_CONFLICT are the job's fault, and the rest mayfly's.
 */
#pragma once

#include "schemas/part.h"
#include "worker/run/remote.h"

struct inputs;

/* Borrows everything. `secrets` has their values by name. */
struct inputs *inputs_new(const struct worker_services *services, const char *project,
                          const struct job *job, const json_t *secrets, struct remote *remote);

/* Before it locates: all the outputs of a job, or none if it may be missing and is; and one. */
void inputs_add_folder(struct inputs *inputs, const char *path, const char *job,
                       bool may_be_missing);
void inputs_add_file(struct inputs *inputs, const char *path, const struct part_file *file);

/* Once they are located: each path, with its source or a digest of its contents. A new reference.
 */
json_t *inputs_describe(const struct inputs *inputs);

/* Accepts NULL. */
void inputs_free(struct inputs *inputs);

/* Finds blobs and other jobs' outputs. Returns false, and does nothing, if no input is one. */
bool inputs_locate(struct inputs *inputs, void (*done)(void *context, const struct error *err),
                   void *context);

/*
 * Once they are located: their paths, ending with NULL, if all are empty folders and so few that
 * the command's own process may as well make them. Otherwise NULL, and they have to be sent.
 */
const char *const *inputs_bare_folders(struct inputs *inputs);

/* These two block, and fail with EPIPE if the sandbox stops reading. */

/* Writes the files as an entry stream, and opens the blob of stdin if there is one. */
bool inputs_send_files(struct inputs *inputs, int fd, struct error *err);

/* Waits out an outage of the store, for as long as the sandbox reads. */
bool inputs_send_stdin(struct inputs *inputs, int fd, struct error *err);

/* Whether there was such an outage. Any thread may ask. */
bool inputs_stdin_was_held_up(const struct inputs *inputs);
