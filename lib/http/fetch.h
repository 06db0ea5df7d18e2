/*
 * Downloads a user's URL through the address guard, as one stream of bytes whatever the redirects
 * and the broken connections on the way. It blocks.
 */
#pragma once

#include "lib/http/client.h"

struct fetch;

/* Borrows everything. The client must serve no other guard, since it keeps its connections. */
struct fetch *fetch_new(struct http_client *client, const struct http_egress *egress,
                        const char *url, struct error *err);

/* As the server announced it, or -1. */
int64_t fetch_size(const struct fetch *fetch);

/* Fills `buffer`: *got is less than `size` only at the end. */
bool fetch_read(struct fetch *fetch, void *buffer, size_t size, size_t *got, struct error *err);

/* For CLEANUP(): frees *fetch, which may be NULL. */
void fetch_drop(struct fetch **fetch);
