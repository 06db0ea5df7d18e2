/* One request to S3: signed, sent on a kept connection, and tried again if that can help. */
#pragma once

#include "lib/blob/backend.h"
#include "lib/blob/s3_keys.h"
#include "lib/blob/sigv4.h"
#include "lib/http/client.h"

struct s3 {
    struct blob_store base;
    GStringChunk *texts;
    const char *origin; /* "https://host:port" */
    const char *host;   /* "host:port" */
    const char *bucket;
    bool host_style; /* `origin` and `host` start with the bucket */
    const char *region;
    const char *ca;
    const struct http_egress *egress; /* or NULL */
    struct s3_keys *keys;
    GAsyncQueue *idle_clients;
};

struct s3_call {
    struct s3 *s3;
    const char *method;
    const char *key; /* NULL for the bucket itself */
    const struct sigv4_pair *query, *headers;
    const void *body;
    size_t body_size;
    const struct http_egress *egress; /* in place of the store's, if set */
};

struct s3_reply {
    struct s3 *s3;
    struct http_client *client; /* for the headers, and for the body of a GET that succeeded */
    unsigned status;            /* 0 if none came */
    GBytes *document;           /* any other body */
    char *code;                 /* S3's name for the failure, as "NoSuchKey", or NULL */
};

/* Succeeds on a 2xx. *reply starts zeroed, may be used again, and must be cleared either way. */
bool s3_call(const struct s3_call *call, struct s3_reply *reply, struct error *err);

/* Does not block. */
void s3_reply_clear(struct s3_reply *reply);

#define AUTO_REPLY __attribute__((cleanup(s3_reply_clear)))

bool s3_reply_is(const struct s3_reply *reply, const char *code);

/* The text of the document's first element of that name, to be freed; or NULL. */
char *s3_reply_text(const struct s3_reply *reply, const char *element);

/* After `failures` in a row, of which `err` is the last: waits and says yes, or gives up. */
bool s3_should_retry(int failures, const struct error *err);
