/*
 * A blocking HTTP client that keeps its connections. It makes one call at a time, and may move
 * between threads between any two functions. A failure to connect, send or receive is an
 * ERROR_UNAVAILABLE, a server's certificate that does not pass is an ERROR_UNAUTHORIZED, and an
 * address that a guard refuses is an ERROR_FORBIDDEN. A status is never a failure.
 */
#pragma once

#include <glib.h>
#include <stdatomic.h>
#include <stdint.h>

#include "lib/net/guard.h"

struct http_client;

/* Fills `buffer` with the next of a request's body. *got is 0 at the end. */
typedef bool http_source_fn(void *context, void *buffer, size_t size, size_t *got,
                            struct error *err);

/*
 * The terms of a call to a server that a project chose. It uses no proxy, each connection passes
 * the guard just before it is made, and no error quotes the URL.
 */
struct http_egress {
    const struct guard *guard;
    const char *ca; /* authorities to trust besides the system's, as PEM; or NULL */
    /* The most time to spend waiting, with a second more for each 64 KiB; and the most silence. */
    int64_t patience_ms;
    /* On clock_boot_ms(). After it nothing is sent, and a call fails with the errnum ECANCELED. */
    const _Atomic int64_t *until_ms;
    /* The same for a job whose transfers have had their time, but as ERROR_INVALID. May be NULL. */
    const _Atomic int64_t *due_ms;
};

struct http_call {
    const char *method;
    const char *url;            /* sent as it is: the caller escapes it */
    const char *const *headers; /* "Name: value", ending with NULL; or NULL */
    const void *body;           /* for PUT and POST, unless `source` is set */
    http_source_fn *source;
    void *context;
    /* A wait fails soon after this is set. May be NULL. */
    const atomic_bool *is_interrupted;
    int64_t body_size;  /* of either; -1 if a source's is not known */
    int64_t silence_ms; /* fails once no byte has moved for this long; 0 for never */
    int64_t until_ms;   /* a wait fails after this, on clock_boot_ms(); 0 for never */
    const char *ca;     /* the only authorities to trust, as PEM; NULL for the system's */
    const struct http_egress
        *egress;    /* in place of `silence_ms` and `ca`, if set; borrowed for the call */
    long redirects; /* how many to follow, never from https to http */
};

struct http_client *http_client_new(void);
void http_client_free(struct http_client *client);

/* Drops what is left of the last call, sends this one and waits for the reply's headers. */
bool http_client_start(struct http_client *client, const struct http_call *call, struct error *err);

/* Takes `until_ms` off the present call, for a reply that may go on for long. */
void http_client_lift_deadline(struct http_client *client);

/* Of the latest reply. A header is NULL if missing, and lasts until the next start. */
unsigned http_client_status(const struct http_client *client);
const char *http_client_header(const struct http_client *client, const char *name);

/* Waits for some of the reply's body. *got is 0 only at its proper end. */
bool http_client_read(struct http_client *client, void *buffer, size_t size, size_t *got,
                      struct error *err);

/* The rest of the body, with a NUL after it that is not counted. ERROR_TOO_LARGE past `limit`. */
GBytes *http_client_read_all(struct http_client *client, size_t limit, struct error *err);

/* Drops what is left of the call now, and its connection with it if anything was left. */
void http_client_stop(struct http_client *client);
