#include "worker/run/pages.h"

#include <glib.h>

#include "lib/base/units.h"
#include "lib/loop/alarm.h"

#define KEPT 8
#define LARGEST_BYTES (128 * KIB)
#define KEPT_MS (10 * SECOND_MS)

struct pages {
    json_t *kept; /* by project and blob, the oldest first */
    struct alarm *expiry;
};

static void forget_all(void *pages)
{
    json_object_clear(((struct pages *)pages)->kept);
}

struct pages *pages_new(struct event_base *base)
{
    struct pages *pages = g_new(struct pages, 1);
    *pages = (struct pages){json_object(), alarm_new(base, forget_all, pages)};
    return pages;
}

void pages_free(struct pages *pages)
{
    if (pages) {
        alarm_free(pages->expiry);
        json_decref(pages->kept);
        g_free(pages);
    }
}

json_t *pages_find(const struct pages *pages, const char *project, const char *blob)
{
    g_autofree char *name = g_strjoin(" ", project, blob, NULL);
    return json_object_get(pages->kept, name);
}

void pages_keep(struct pages *pages, const char *project, const char *blob, json_t *page,
                size_t size)
{
    if (size > LARGEST_BYTES) {
        return;
    }
    g_autofree char *name = g_strjoin(" ", project, blob, NULL);
    json_object_set(pages->kept, name, page);
    if (json_object_size(pages->kept) > KEPT) {
        json_object_del(pages->kept, json_object_iter_key(json_object_iter(pages->kept)));
    }
    if (!alarm_is_set(pages->expiry)) {
        alarm_set(pages->expiry, KEPT_MS);
    }
}
