/*
 * A page of a long fan-out has the items of thousands of jobs. The last few are kept for a while,
 * so that each of those jobs need not fetch and parse it.
 */
#pragma once

#include <event2/event.h>
#include <jansson.h>

struct pages *pages_new(struct event_base *base);
void pages_free(struct pages *pages);

/* Borrowed until the loop's next turn, and not to be changed. NULL if it is not kept. */
json_t *pages_find(const struct pages *pages, const char *project, const char *blob);

/* Passes over a page that is too large. `size` is the blob's. */
void pages_keep(struct pages *pages, const char *project, const char *blob, json_t *page,
                size_t size);
