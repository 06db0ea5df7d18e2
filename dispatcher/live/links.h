/* A dispatcher's links: one to each worker that it has had business with. */
#pragma once

#include "lib/link/link.h"
#include "state/lives.h"

struct links;

struct links *links_new(struct event_base *base);

/* Breaks them all, and strands every later stream. */
void links_close(struct links *links);

/* Accepts NULL. */
void links_free(struct links *links);

/* Does for a new stream what its maker owes it, on the link to the record's worker. */
void links_carry(struct links *links, const struct live_record *record, struct stream *stream);
