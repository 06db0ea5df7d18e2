/*
 * The Connect protocol, with JSON: how envd's services are called. A unary call is answered with
 * call_reply(). Any call may be failed with call_fail(), until it is given to rpc_relay().
 */
#pragma once

#include "dispatcher/api/call.h"
#include "lib/link/stream.h"
#include "lib/wire/buffer.h"

#define RPC_STREAM_TYPE "application/connect+json"

/* Reads the one message of a unary call or of a server stream, an object; or fails the call. */
void rpc_read(struct call *call, call_body_step *step);

/* Reads a client stream's next message, which is NULL at its end; or fails the call. */
void rpc_read_next(struct call *call, call_body_step *step);

/* Ends a client stream with its one answer, which is consumed. */
void rpc_reply_to_stream(struct call *call, json_t *message);

/* A header's number from 1 to `max`, or else `fallback`. */
int64_t rpc_header_number(const struct call *call, const char *name, int64_t max, int64_t fallback);

/* The time that the client has given the call, or 0 for no limit. */
int64_t rpc_timeout_ms(const struct call *call);

/* Ends the call with the error, as Connect writes it. An errnum of ETIME is a passed deadline. */
void rpc_refuse(struct call *call, const struct error *err);

/* Writes the last envelope of an answer. `err` may be NULL. */
void rpc_put_end(struct buffer *out, const struct error *err);

/*
 * Appends to the list `messages` what a piece becomes, if anything. It also gets PIECE_CLOSED,
 * unless that has an error. Returning false ends the answer with `err`.
 */
typedef bool rpc_translator(struct call *call, const struct piece *piece, json_t *messages,
                            struct error *err);

/*
 * Answers with a server stream, as fast as the client reads, and in the end closes `stream` and
 * ends the call. Sends `keepalive`, which it consumes, when all is quiet, and keeps the deadline.
 */
void rpc_relay(struct call *call, struct stream *stream, rpc_translator *translate,
               json_t *keepalive);
