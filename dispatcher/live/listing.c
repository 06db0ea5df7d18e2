/* Live sandboxes' records, as users see them. */
#include <string.h>

#include "dispatcher/live/lifecycle.h"
#include "lib/base/clock.h"
#include "schemas/template.h"

/* A filter that lets few through gets a cursor after so many pages, and must ask again. */
#define MOST_PAGES 100

struct listing {
    struct services *services;
    struct live_query query; /* owns its project */
    void *context;
    int pages;
};

static redis_done on_page;

static void read_page(struct listing *listing, const char *start)
{
    const struct live_query *query = &listing->query;
    listing->pages++;
    state_live_list(listing->services->catalog, query->project, start, query->is_past,
                    query->is_oldest_first, on_page, listing);
}

static void on_page(void *context, const struct redis_reply *reply, const struct error *err)
{
    struct listing *listing = context;
    const struct redis_reply *page = redis_at(reply, 1);
    const char *next = redis_text(redis_at(reply, 2));
    bool wants_more = true;
    for (size_t i = 0; wants_more && i < redis_count(page); i++) {
        struct live_record record = live_record_read(redis_at(page, i));
        wants_more = listing->query.visit(listing->context, &record);
        next = wants_more ? next : record.id;
    }
    if (wants_more && *next && listing->pages < MOST_PAGES) {
        read_page(listing, next);
        return;
    }
    listing->query.done(listing->context, *next ? next : NULL, err);
    listing->services->open_calls--;
    g_free((char *)listing->query.project);
    g_free(listing);
}

void live_list(struct services *services, const struct live_query *query, void *context)
{
    struct listing *listing = g_new(struct listing, 1);
    *listing = (struct listing){services, *query, .context = context};
    listing->query.project = g_strdup(query->project);
    services->open_calls++;
    read_page(listing, query->cursor);
}

static json_t *time_or_null(int64_t time_ms)
{
    return time_ms > 0 ? json_string(clock_format(time_ms).text) : json_null();
}

static const char *text_or_null(const char *text)
{
    return *text ? text : NULL;
}

json_t *live_describe(const struct live_record *record)
{
    g_autofree char *message = g_utf8_make_valid(record->message, -1);
    json_t *shown =
        json_pack("{ss ss ss? ss? so so so so ss+}", "id", record->id, "state",
                  live_state_names[record->state], "reason", text_or_null(record->reason),
                  "message", text_or_null(message), "created_at", time_or_null(record->created_ms),
                  "started_at", time_or_null(record->started_ms), "expires_at",
                  time_or_null(record->expires_ms), "stopped_at", time_or_null(record->stopped_ms),
                  "template_id", DIGEST_PREFIX, record->template);
    json_auto_t *order = json_loads(record->order, 0, NULL);
    /* As with a job, a key that only reads is not shown its variables. */
    json_object_del(order, "env");
    json_object_update_missing(shown, order);
    json_object_update_missing_new(shown, json_pack("{s{} s{}}", "labels", "metadata"));
    return shown;
}
