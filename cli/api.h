/* A blocking client of mayfly's HTTP API. Each thread needs its own. */
#pragma once

#include <jansson.h>

#include "lib/http/client.h"

#define API_DEFAULT_CLIENT_ENV "/var/lib/mayfly/client.env"

struct api;

/*
 * Takes MAYFLY_URL and MAYFLY_API_KEY from the environment, or else from API_DEFAULT_CLIENT_ENV.
 * Trusts MAYFLY_CA_FILE, if that is set, in place of the system's authorities.
 * Makes no request. Fails with ERROR_NOT_FOUND if neither place names a server.
 */
struct api *api_new(struct error *err);

/* Another client of the same server, for another thread. */
struct api *api_copy(const struct api *api);

/* Once another thread sets the flag, waits soon fail, and are not retried. NULL heeds none. */
void api_heed(struct api *api, const atomic_bool *is_called_off);
bool api_is_called_off(const struct api *api);

void api_free(struct api *api);

/* For CLEANUP(): frees *api. */
void api_drop(struct api **api);

struct api_reply {
    GBytes *text; /* the server's own bytes */
    json_t *json; /* an object; a job's `result`, which can be any JSON at all, reads as null */
};

void api_reply_clear(struct api_reply *reply);

/*
 * One request, to a path that is already escaped, with `body` unless it is NULL. Replaces what
 * `reply`, which must start zeroed, held. A status of 300 or more fails with the server's own
 * message, field and kind; a server that cannot be reached is an ERROR_UNAVAILABLE.
 */
bool api_call(struct api *api, const char *method, const char *path, const json_t *body,
              struct api_reply *reply, struct error *err);

/* The same, for a body that is JSON text already. */
bool api_call_with_text(struct api *api, const char *method, const char *path, const char *text,
                        struct api_reply *reply, struct error *err);

/* As api_call(), for a request that is safe to repeat: rides out an outage as api_retry() does. */
bool api_call_patiently(struct api *api, const char *method, const char *path, const json_t *body,
                        struct api_reply *reply, struct error *err);

/*
 * Starts a call whose `url` is a path, and fails as api_call() does. The reply's body is then read
 * from the client that is returned, which stays the api's.
 */
struct http_client *api_start(struct api *api, const struct http_call *call, struct error *err);

/* Reads the body of a call that api_start() began. */
bool api_read_reply(struct api *api, struct api_reply *reply, struct error *err);

/* The state of one run of retries. Starts zeroed; zero it again after progress. */
struct api_outage {
    int64_t since_ms;
    int64_t pause_ms;
};

/*
 * Says whether to try again after `err`, and pauses first if so. Outages are waited out for a
 * minute, but only for a moment if the server has never answered, since the URL may be wrong.
 */
bool api_retry(struct api *api, struct api_outage *outage, const struct error *err);
