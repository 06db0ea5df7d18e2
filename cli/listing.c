#include "cli/listing.h"

#include "lib/base/cleanup.h"

#define PAGE_MAX_JOBS ((size_t)1000)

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

json_t *listing_fetch(struct api *api, const GString *filter, size_t limit, struct error *err)
{
    return listing_fetch_from(api, "/v1/jobs", "jobs", filter, limit, err);
}

json_t *listing_fetch_from(struct api *api, const char *route, const char *member,
                           const GString *filter, size_t limit, struct error *err)
{
    json_auto_t *jobs = json_array();
    g_autoptr(GString) path = g_string_new("");
    CLEANUP(api_reply_clear) struct api_reply page = {0};
    const char *cursor = NULL;
    do {
        size_t wanted = MIN(limit - json_array_size(jobs), PAGE_MAX_JOBS);
        g_string_printf(path, "%s?limit=%zu%s", route, wanted, filter->str);
        listing_filter(path, "cursor", cursor);
        if (!api_call_patiently(api, "GET", path->str, NULL, &page, err)) {
            return NULL;
        }
        json_array_extend(jobs, json_object_get(page.json, member));
        cursor = json_string_value(json_object_get(page.json, "cursor"));
    } while (cursor && json_array_size(jobs) < limit);
    return json_incref(jobs);
}
