#include "lib/http/fetch.h"

#include "lib/base/cleanup.h"
#include "lib/base/units.h"
#include "lib/digest/digest.h"

#define MAX_TRIES 4
#define FIRST_PAUSE_MS 250
#define MAX_REDIRECTS 10
#define SKIP_BYTES (64 * KIB)

struct fetch {
    struct http_client *client;
    struct http_call call;
    int failures;
    int64_t position;
    struct hasher *passed; /* of the bytes before `position` */
};

static bool request(struct fetch *fetch, struct error *err)
{
    if (!http_client_start(fetch->client, &fetch->call, err)) {
        return false;
    }
    unsigned status = http_client_status(fetch->client);
    bool may_pass = status == 408 || status == 429 || (status >= 500 && status != 501);
    return (status / 100 == 2 && status != 206) ||
           error_set(err, may_pass ? ERROR_UNAVAILABLE : ERROR_INVALID, "the server answered %u",
                     status);
}

/* Reads what was passed on before once more. That works on any server, and joins no two versions.
 */
static bool catch_up(struct fetch *fetch, struct error *err)
{
    CLEANUP(hasher_drop) struct hasher *again = hasher_new();
    g_autofree void *buffer = g_malloc(SKIP_BYTES);
    size_t got = 1;
    for (int64_t left = fetch->position; left > 0 && got > 0; left -= (int64_t)got) {
        if (!http_client_read(fetch->client, buffer, (size_t)MIN(left, SKIP_BYTES), &got, err)) {
            return false;
        }
        hasher_add(again, buffer, got);
    }
    return digest_equal(hasher_finish(again), hasher_peek(fetch->passed)) ||
           error_set(err, ERROR_CONFLICT, "the download broke off, and the file changed meanwhile");
}

/* After the failure in `err`. */
static bool recover(struct fetch *fetch, struct error *err)
{
    while (err->kind == ERROR_UNAVAILABLE) {
        if (++fetch->failures == MAX_TRIES) {
            return error_wrap(err, "tried %d times", MAX_TRIES);
        }
        g_usleep((FIRST_PAUSE_MS * 1000UL) << (fetch->failures - 1));
        if (request(fetch, err) && catch_up(fetch, err)) {
            return true;
        }
    }
    return false;
}

struct fetch *fetch_new(struct http_client *client, const struct http_egress *egress,
                        const char *url, struct error *err)
{
    struct fetch *fetch = g_new(struct fetch, 1);
    *fetch = (struct fetch){
        .client = client,
        .call = {.method = "GET", .url = url, .egress = egress, .redirects = MAX_REDIRECTS},
        .passed = hasher_new(),
    };
    if (!request(fetch, err) && !recover(fetch, err)) {
        fetch_drop(&fetch);
    }
    return fetch;
}

int64_t fetch_size(const struct fetch *fetch)
{
    const char *length = http_client_header(fetch->client, "Content-Length") ?: "";
    int64_t size = -1;
    return g_ascii_string_to_signed(length, 10, 0, INT64_MAX, &size, NULL) ? size : -1;
}

bool fetch_read(struct fetch *fetch, void *buffer, size_t size, size_t *got, struct error *err)
{
    size_t count = 1;
    for (*got = 0; *got < size && count > 0; *got += count) {
        char *next = (char *)buffer + *got;
        while (!http_client_read(fetch->client, next, size - *got, &count, err)) {
            if (!recover(fetch, err)) {
                return false;
            }
        }
        hasher_add(fetch->passed, next, count);
        fetch->position += (int64_t)count;
    }
    return true;
}

void fetch_drop(struct fetch **fetch)
{
    if (*fetch) {
        http_client_stop((*fetch)->client);
        hasher_free((*fetch)->passed);
        g_clear_pointer(fetch, g_free);
    }
}
