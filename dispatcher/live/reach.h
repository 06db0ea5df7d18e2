/* The way from a dispatcher to any live sandbox of the fleet. */
#pragma once

#include "dispatcher/services.h"
#include "lib/link/stream.h"
#include "state/lives.h"

/*
 * Starts an operation of worker/live/operations.c, and consumes its `request`. Pieces may be put at
 * once. Every failure comes as PIECE_CLOSED. If it is that the sandbox is not there, or has
 * stopped, live_is_absent() says so: ERROR_NOT_FOUND if the project never had it, and else
 * ERROR_CONFLICT. A paused sandbox that `wakes` is resumed first. A `project` of NULL stands for
 * any.
 */
struct stream *reach_open(struct services *services, const char *project, const char *id,
                          json_t *request);

/* The same for an operation that only looks, and so wakes no sandbox. */
struct stream *reach_peek(struct services *services, const char *project, const char *id,
                          json_t *request);

static inline bool live_is_absent(const struct error *err)
{
    return g_str_equal(err->field, "sandbox");
}

/* Gets the operation's last note, borrowed, or NULL if it sent none; or else `err`. */
typedef void reach_answered(void *context, json_t *note, const struct error *err);

/* As reach_open(), for an operation that takes and gives no bytes. */
void reach_ask(struct services *services, const char *project, const char *id, json_t *request,
               reach_answered *answered, void *context);

/* For the note of worker/live/usage.h. It wakes no sandbox. */
void reach_ask_usage(struct services *services, const char *project, const char *id,
                     reach_answered *answered, void *context);

/* As reach_ask(), of the worker that the record names, whatever its state. */
void reach_ask_worker(struct services *services, const struct live_record *record, json_t *request,
                      reach_answered *answered, void *context);

/* The error for a sandbox that does not run. */
struct error live_absence(const struct live_record *record);
