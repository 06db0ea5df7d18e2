/* Reads an HTTP/1 reply from a server that is not trusted, in pieces that may be cut anywhere. */
#pragma once

#include "lib/base/units.h"
#include "lib/http/server.h"

/* Of the status lines and headers together, interim ones too; and of what frames one chunk. */
#define HTTP_REPLY_HEAD_BYTES (32 * KIB)
#define HTTP_REPLY_HEADERS 256

enum http_reply_stage {
    HTTP_REPLY_STATUS,
    HTTP_REPLY_HEADER,
    HTTP_REPLY_SIZED, /* from here on the head is known */
    HTTP_REPLY_UNTIL_CLOSE,
    HTTP_REPLY_CHUNK_SIZE,
    HTTP_REPLY_CHUNK,
    HTTP_REPLY_CHUNK_END,
    HTTP_REPLY_TRAILER,
    HTTP_REPLY_WHOLE,
};

struct http_reply {
    enum http_reply_stage stage;
    unsigned status; /* 101, after which all bytes are its body; or from 200 to 599 */
    GArray *headers; /* of struct http_pair, each of which http_is_header() */
    int64_t length;  /* as declared, or HTTP_LENGTH_UNKNOWN */
    GString *body;   /* without its framing. It grows until the caller empties it */

    /* Private. */
    bool answers_head, is_chunked;
    GStringChunk *texts;
    GString *line;
    size_t line_room;
    int64_t left;
};

/* `answers_head` is whether the request's method was HEAD. */
void http_reply_init(struct http_reply *reply, bool answers_head);
void http_reply_clear(struct http_reply *reply);

/* Ignores what follows the reply. After a failure it takes no more. */
bool http_reply_feed(struct http_reply *reply, const char *data, size_t size, struct error *err);

/* The server has closed the connection. Fails if that cuts the reply short. */
bool http_reply_close(struct http_reply *reply, struct error *err);

static inline bool http_reply_has_head(const struct http_reply *reply)
{
    return reply->stage > HTTP_REPLY_HEADER;
}

/* Whether it can be a method, or a header's name. */
bool http_is_token(const char *text);

/* Whether every parser would read it back as this one header. */
bool http_is_header(struct http_pair header);
