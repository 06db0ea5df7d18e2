/*
 * The operations on a live sandbox's commands. docs/sandbox-commands.md has the fields of an order
 * and of a record. "select" is {"id"}, {"pid"} or {"tag"}; if none is found, ERROR_NOT_FOUND.
 */
#pragma once

#include "worker/live/live.h"

/*
 * {"order", "follow"}: a note with its record, or ERROR_INVALID if it cannot start. With `follow`,
 * the rest is as for an attach. The command outlives the stream.
 */
live_operation commands_exec;

/*
 * {"select", "from": "start", "tail" or "now", "follow"}: its record; its output, in which a note
 * {"skipped": BYTES} stands for what is no longer kept; and its record again. With `follow` that
 * goes on to its end, and the stream's bytes and their end go to its input.
 */
live_operation commands_attach;

/* For these three it must be running, or it is not found; if chosen by id, it is a conflict. */

/* {"select", "close"}, then bytes and their end: closes once they are handed over. */
live_operation commands_input;

/* {"select", "signal": NUMBER}: closes at once, or for SIGKILL when its whole tree is dead. */
live_operation commands_signal;

/* {"select", "cols", "rows"} */
live_operation commands_resize;

/* {"running"}: a note for each that runs, or for the recent ones too; by id. */
live_operation commands_list;

/* The worker's own commands. */

#define COMMAND_TAIL_BYTES 2048

/*
 * Gets its last record and the end of its output, both kinds as one UTF-8 text, borrowed; or else
 * `err`, if it could not start.
 */
typedef void command_done(void *context, json_t *record, const char *tail, const struct error *err);

struct command_watch;

/*
 * Runs an order. `hidden` is NULL, or more variables, which stay out of its record. `done` fires
 * with the watch already freed, and not once the ties are cut. NULL on failure.
 */
struct command_watch *commands_run(struct live *live, json_t *order, json_t *hidden,
                                   command_done *done, void *context, struct error *err);

/* Leaves the command to run on, and cancels `done`. Accepts NULL, but no watch whose ties are cut.
 */
void command_watch_free(struct command_watch *watch);
