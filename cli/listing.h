/* The server's list of jobs, newest first, across its pages. */
#pragma once

#include "cli/api.h"
#include "cli/options.h"

/* The options that pick jobs. Starts zeroed. */
struct selection {
    char *state, *queue;
    GStrv labels;
};

#define SELECTION_OPTIONS(selection)                                                    \
    OPTION_TEXT("state", 0, &(selection)->state, "STATE",                               \
                "queued, running, succeeded, failed or cancelled"),                     \
        OPTION_TEXT("queue", 0, &(selection)->queue, "NAME", "Only this queue's jobs"), \
        OPTION_LIST("label", 'l', &(selection)->labels, "KEY=VALUE",                    \
                    "Only jobs with this label; repeatable")

void selection_clear(struct selection *selection);

/* A new filter, which is empty if no option was given. */
GString *selection_filter(const struct selection *selection);

/* Adds "&NAME=VALUE", escaped, to a filter. Does nothing if `value` is NULL. */
void listing_filter(GString *filter, const char *name, const char *value);

/* Returns an array of at most `limit` summaries, as a new reference. */
json_t *listing_fetch(struct api *api, const GString *filter, size_t limit, struct error *err);

/* The same for another route, whose pages have their items in `member`. */
json_t *listing_fetch_from(struct api *api, const char *route, const char *member,
                           const GString *filter, size_t limit, struct error *err);
