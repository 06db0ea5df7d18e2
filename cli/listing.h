/* The server's list of jobs, newest first, across its pages. */
#pragma once

#include "cli/api.h"
#include "cli/columns.h"
#include "cli/options.h"

/* The options that pick jobs. Starts zeroed. */
struct selection {
    char *state, *queue;
    GStrv labels;
};

#define STATE_AND_LABEL_OPTIONS(selection)                           \
    OPTION_TEXT("state", 0, &(selection)->state, "STATE",            \
                "queued, running, succeeded, failed or cancelled"),  \
        OPTION_LIST("label", 'l', &(selection)->labels, "KEY=VALUE", \
                    "Only those with this label; repeatable")

#define SELECTION_OPTIONS(selection)    \
    STATE_AND_LABEL_OPTIONS(selection), \
        OPTION_TEXT("queue", 0, &(selection)->queue, "NAME", "Only this queue's jobs")

#define LISTING_DEFAULT_LIMIT 50

#define OPTION_LIMIT(slot)                                                                       \
    {                                                                                            \
        "limit", 0, 0, G_OPTION_ARG_INT, slot,                                                   \
            "At most this many, or 0 for all (default: " G_STRINGIFY(LISTING_DEFAULT_LIMIT) ")", \
            "N"                                                                                  \
    }

void selection_clear(struct selection *selection);

/* A new filter, which is empty if no option was given. */
GString *selection_filter(const struct selection *selection);

/* Adds "&NAME=VALUE", escaped, to a filter. Does nothing if `value` is NULL. */
void listing_filter(GString *filter, const char *name, const char *value);

/* Returns at most `limit` items of a route whose pages have them in `member`, as a new array. */
json_t *listing_fetch_from(struct api *api, const char *route, const char *member,
                           const GString *filter, size_t limit, struct error *err);

/* The same a page at a time, for lists that are too long to hold. */
struct listing {
    const char *route;
    const GString *filter;
    struct api_reply page;
    bool has_ended;
};

/* Replaces the page with the next, of `limit` items at most. */
bool listing_next(struct api *api, struct listing *listing, size_t limit, struct error *err);
void listing_clear(struct listing *listing);

/* Has the server "cancel" or "retry" what a filter finds. Returns how many jobs changed, or -1. */
int64_t listing_steer(struct api *api, const char *verb, const GString *filter,
                      typeof(api_call) *call, struct error *err);

/* Prints /v1/PLURAL, all of it for a limit of 0, and returns the exit status. */
int listing_print(const char *plural, const struct column *columns, const GString *filter,
                  int limit, bool as_json);
