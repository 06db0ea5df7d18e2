/* A stream that is joined to a command, to read its output, to write its input, or to see it end.
 */
#pragma once

#include "worker/live/command.h"

/* Each of these takes the stream, and closes it when it is done or the sandbox stops. */

/* Its record, once it has started. */
void attach_for_start(struct live_command *command, struct stream *stream);

/* Nothing, until it has ended. */
void attach_for_end(struct live_command *command, struct stream *stream);

/*
 * Its record, its output from `offset`, and its record again. A follower goes on to the command's
 * end, paces it, and may write its input; any other stops where the output is now.
 */
void attach_reader(struct live_command *command, struct stream *stream, int64_t offset,
                   bool follows);

/* The stream's bytes go to its input, and their end closes that if `closes_input`. */
void attach_writer(struct live_command *command, struct stream *stream, bool closes_input);
