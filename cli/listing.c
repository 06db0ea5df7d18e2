#include "cli/listing.h"

#include <inttypes.h>

#include "cli/commands.h"
#include "cli/member.h"
#include "cli/progress.h"
#include "cli/terminal.h"
#include "lib/base/cleanup.h"
#include <stdio.h>

#define PAGE_MAX_JOBS ((size_t)1000)
#define PART_JOBS (2 * PAGE_MAX_JOBS)

void listing_filter(GString *filter, const char *name, const char *value)
{
    if (value) {
        g_string_append_printf(filter, "&%s=", name);
        g_string_append_uri_escaped(filter, value, NULL, false);
    }
}

void selection_clear(struct selection *selection)
{
    g_free(selection->state);
    g_free(selection->queue);
    g_strfreev(selection->labels);
}

GString *selection_filter(const struct selection *selection)
{
    GString *filter = g_string_new("");
    listing_filter(filter, "state", selection->state);
    listing_filter(filter, "queue", selection->queue);
    for (char **label = selection->labels; label && *label; label++) {
        listing_filter(filter, "label", *label);
    }
    return filter;
}

static const char *cursor_of(const struct api_reply *page)
{
    return json_string_value(json_object_get(page->json, "cursor"));
}

bool listing_next(struct api *api, struct listing *listing, size_t limit, struct error *err)
{
    g_autoptr(GString) path = g_string_new("");
    g_string_printf(path, "%s?limit=%zu%s", listing->route, MIN(limit, PAGE_MAX_JOBS),
                    listing->filter->str);
    listing_filter(path, "cursor", cursor_of(&listing->page));
    bool has_come = api_call_patiently(api, "GET", path->str, NULL, &listing->page, err);
    listing->has_ended = !cursor_of(&listing->page);
    return has_come;
}

void listing_clear(struct listing *listing)
{
    api_reply_clear(&listing->page);
}

static json_t *gather(struct api *api, struct listing *listing, const char *member, size_t limit,
                      struct error *err)
{
    json_auto_t *items = json_array();
    while (!listing->has_ended && json_array_size(items) < limit) {
        if (!listing_next(api, listing, limit - json_array_size(items), err)) {
            return NULL;
        }
        json_array_extend(items, json_object_get(listing->page.json, member));
    }
    return json_incref(items);
}

json_t *listing_fetch_from(struct api *api, const char *route, const char *member,
                           const GString *filter, size_t limit, struct error *err)
{
    CLEANUP(listing_clear) struct listing listing = {.route = route, .filter = filter};
    return gather(api, &listing, member, limit, err);
}

int64_t listing_steer(struct api *api, const char *verb, const GString *filter,
                      typeof(api_call) *call, struct error *err)
{
    g_autoptr(GString) path = g_string_new("");
    CLEANUP(api_reply_clear) struct api_reply page = {0};
    CLEANUP(progress_clear) struct progress progress = progress_start(verb, "jobs", -1);
    progress.counts_jobs = true;
    do {
        g_string_printf(path, "/v1/jobs/%s?%s", verb, filter->str + 1);
        listing_filter(path, "cursor", cursor_of(&page));
        if (!call(api, "POST", path->str, NULL, &page, err)) {
            if (progress.done > 0) {
                error_record_context(err, "%s, after %" PRId64 " jobs", verb, progress.done);
            }
            return -1;
        }
        progress_add(&progress, (size_t)member_number(page.json, "count"));
    } while (cursor_of(&page));
    return progress.done;
}

static void print_json_part(const char *plural, const json_t *items, bool is_first, bool is_last)
{
    if (is_first) {
        printf("{\"%s\":[", plural);
    } else if (json_array_size(items) > 0) {
        putchar(',');
    }
    json_dumpf(items, stdout, JSON_COMPACT | JSON_EMBED);
    if (is_last) {
        puts("]}");
    }
}

/* In parts, so that a million take no more memory than a few thousand. */
static bool print_all(struct api *api, const char *plural, const struct column *columns,
                      const GString *filter, size_t limit, struct error *err)
{
    g_autofree char *route = g_strconcat("/v1/", plural, NULL);
    CLEANUP(listing_clear) struct listing listing = {.route = route, .filter = filter};
    g_autoptr(GArray) widths = g_array_new(false, false, sizeof(long));
    for (size_t printed = 0; !listing.has_ended && printed < limit;) {
        json_auto_t *items = gather(api, &listing, plural, MIN(limit - printed, PART_JOBS), err);
        if (!items) {
            return false;
        }
        size_t total = printed + json_array_size(items);
        if (columns) {
            columns_print_part(columns, widths, items);
        } else {
            print_json_part(plural, items, printed == 0, listing.has_ended || total >= limit);
        }
        printed = total;
        if (!terminal_flush(err)) {
            return false;
        }
    }
    return true;
}

int listing_print(const char *plural, const struct column *columns, const GString *filter,
                  int limit, bool as_json)
{
    if (limit < 0) {
        cli_note("--limit must be 0 or more");
        return EXIT_USAGE;
    }
    struct error err;
    CLEANUP(api_drop) struct api *api = api_new(&err);
    return api && print_all(api, plural, as_json ? NULL : columns, filter,
                            (size_t)limit ?: SIZE_MAX, &err)
               ? EXIT_SUCCESS
               : cli_fail(&err);
}
