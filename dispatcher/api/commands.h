/* The routes beneath /v1/sandboxes/{id}/commands, and what their files share. */
#pragma once

#include "dispatcher/api/call.h"
#include "lib/link/stream.h"

call_step commands_start, commands_index, commands_show, commands_output;
call_step commands_feed, commands_send_signal, commands_set_size;

/* Reads the route's {part}. ERROR_NOT_FOUND unless it is a command's id. */
bool command_id_read(const struct call *call, int64_t *id, struct error *err);

/* The start of a request about that command, as a new reference. */
json_t *command_request(const char *operation, int64_t id);

/* Takes out of a command's record what the call's key may not see, and returns it. */
json_t *command_censor(const struct call *call, json_t *record);

/* These take the stream of an exec or an attach, and end the call. */

/* Answers with JSON Lines, as fast as the client reads. */
void command_send_lines(struct call *call, struct stream *stream);

/*
 * Answers with the last record that has come when the stream closes or the call's wait is over,
 * and if it has a wait with the output. An error goes to `fail`, which must end the call.
 */
void command_send_result(struct call *call, struct stream *stream,
                         void (*fail)(struct call *call, const struct error *err));
