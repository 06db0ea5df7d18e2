/* The server's list of jobs, newest first, across its pages. */
#pragma once

#include "cli/api.h"

/* Adds "&NAME=VALUE", escaped, to a filter. Does nothing if `value` is NULL. */
void listing_filter(GString *filter, const char *name, const char *value);

/* Returns an array of at most `limit` summaries, as a new reference. */
json_t *listing_fetch(struct api *api, const GString *filter, size_t limit, struct error *err);
