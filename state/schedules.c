#include "state/schedules.h"

#include <string.h>

#include "state/catalog_parts.h"

#define SHOWN_TICKS 5

static const char *text_at(const struct redis_reply *array, size_t index)
{
    return redis_text(redis_at(array, index));
}

static int64_t number_at(const struct redis_reply *array, size_t index)
{
    return redis_number(redis_at(array, index));
}

void errand_free(void *errand)
{
    struct errand *own = errand;
    g_free(own->project);
    g_free(own->name);
    g_free(own->message);
    g_free(own);
}

struct errand *errand_read(const struct redis_reply *item, struct errand_orders *orders)
{
    struct errand *errand = g_new(struct errand, 1);
    *errand = (struct errand){g_strdup(text_at(item, 0)), g_strdup(text_at(item, 1)),
                              .turn = number_at(item, 2)};
    *orders =
        (struct errand_orders){text_at(item, 3),   text_at(item, 4),           number_at(item, 5),
                               number_at(item, 6), (size_t)number_at(item, 7), text_at(item, 8)};
    return errand;
}

void state_errands_take(struct catalog *catalog, struct errand_request request, redis_done *done,
                        void *context)
{
    static const char *const outcomes[] = {
        [ERRAND_DONE] = "done", [ERRAND_REFUSED] = "refused", [ERRAND_FAILED] = "failed"};
    struct redis_words *words = state_words(catalog->state);
    redis_add_text(words, request.dispatcher);
    redis_add_number(words, request.is_busy);
    redis_add_number(words, request.room);
    redis_add_number(words, catalog->settings->kafka.retention_ms);
    for (size_t i = 0; i < request.report_count; i++) {
        const struct errand *errand = request.reports[i];
        redis_add_text(words, errand->project);
        redis_add_text(words, errand->name);
        redis_add_number(words, errand->turn);
        redis_add_text(words, outcomes[errand->outcome]);
        redis_add_text(words, errand->message);
        redis_add_number(words, errand->leap.first_ms);
        redis_add_number(words, errand->leap.last_ms);
        redis_add_number(words, errand->leap.count);
        redis_add_number(words, errand->leap.next_ms);
    }
    catalog_ask(catalog, SCRIPT_SCHEDULES_TAKE, words, done, context);
}

const struct redis_reply *state_errands_read(const struct redis_reply *reply, int64_t *wait_ms)
{
    *wait_ms = number_at(reply, 1);
    return redis_at(reply, 2);
}

void state_schedules(struct catalog *catalog, const char *project, const char *name,
                     const char *after, redis_done *done, void *context)
{
    struct redis_words *words = state_words(catalog->state);
    redis_add_text(words, project);
    redis_add_text(words, name);
    redis_add_text(words, after);
    catalog_ask(catalog, SCRIPT_SCHEDULES_READ, words, done, context);
}

static json_t *time_or_null(int64_t tick_ms)
{
    return tick_ms > 0 ? json_string(cron_format(tick_ms).text) : json_null();
}

static const char *text_or_null(const struct redis_reply *array, size_t index)
{
    return *text_at(array, index) ? text_at(array, index) : NULL;
}

static json_t *describe_entry(const struct redis_reply *entry)
{
    int64_t count = number_at(entry, 3);
    return json_pack(
        "{ss so so so ss? ss? ss? ss? ss?}", "outcome", text_at(entry, 0), "scheduled_at",
        time_or_null(number_at(entry, 1)), "last_scheduled_at", time_or_null(number_at(entry, 2)),
        "count", count > 0 ? json_integer(count) : json_null(), "message", text_or_null(entry, 4),
        "id", text_or_null(entry, 5), "state", text_or_null(entry, 6), "reason",
        text_or_null(entry, 7), "kind", text_or_null(entry, 8));
}

static json_t *coming_ticks(const struct redis_reply *view, GHashTable *zones, size_t count)
{
    json_t *ticks = json_array();
    struct cron cron;
    struct error err;
    GTimeZone *zone = cron_zones_find(zones, text_at(view, 2), &err);
    bool goes_on = zone && !number_at(view, 5) && cron_parse(text_at(view, 1), &cron, &err);
    int64_t tick_ms = clock_wall_ms();
    while (goes_on && count-- > 0 && (tick_ms = cron_next(&cron, zone, tick_ms))) {
        json_array_append_new(ticks, time_or_null(tick_ms));
    }
    return ticks;
}

static json_t *describe_view(const struct redis_reply *view, GHashTable *zones)
{
    json_auto_t *ticks = coming_ticks(view, zones, 1);
    const struct redis_reply *last = redis_at(redis_at(view, 8), 0);
    return json_pack("{ss ss ss ss ss sb sO? so ss? so?}", "name", text_at(view, 0), "cron",
                     text_at(view, 1), "timezone", text_at(view, 2), "overlap", text_at(view, 3),
                     "catch_up", text_at(view, 4), "paused", number_at(view, 5) != 0, "next_at",
                     json_array_get(ticks, 0), "waiting_since", time_or_null(number_at(view, 6)),
                     "problem", text_or_null(view, 7), "last",
                     redis_count(last) > 0 ? describe_entry(last) : NULL);
}

json_t *schedules_page(const struct redis_reply *reply)
{
    g_autoptr(GHashTable) zones = cron_zones_new();
    const struct redis_reply *views = redis_at(reply, 2);
    json_t *list = json_array();
    for (size_t i = 0; i < redis_count(views); i++) {
        json_array_append_new(list, describe_view(redis_at(views, i), zones));
    }
    return json_pack("{so ss?}", "schedules", list, "cursor", text_or_null(reply, 1));
}

json_t *schedules_one(const struct redis_reply *reply, bool with_work)
{
    g_autoptr(GHashTable) zones = cron_zones_new();
    const struct redis_reply *view = redis_at(redis_at(reply, 2), 0);
    json_t *schedule = describe_view(view, zones);
    json_t *history = json_array();
    for (size_t i = 0; i < redis_count(redis_at(view, 8)); i++) {
        json_array_append_new(history, describe_entry(redis_at(redis_at(view, 8), i)));
    }
    json_object_set_new(schedule, "next", coming_ticks(view, zones, SHOWN_TICKS));
    json_object_set_new(schedule, "history", history);
    if (with_work) {
        json_object_update_missing_new(schedule,
                                       json_loads(text_at(view, 9), JSON_ALLOW_NUL, NULL));
    }
    return schedule;
}

void state_schedule_note_run(struct state *state, const char *project, const char *name,
                             int64_t tick_ms, redis_done *done, void *context)
{
    struct redis_words *words = state_words_about(state, project, name);
    redis_add_number(words, tick_ms);
    state_run(state, SCRIPT_SCHEDULES_NOTE, words, done, context);
}

struct blob_scan {
    GHashTable *digests;
    char cursor[24];
};

static void read_blobs(void *into, const struct redis_reply *reply)
{
    struct blob_scan *scan = into;
    const struct redis_reply *flat = redis_at(reply, 1);
    g_strlcpy(scan->cursor, text_at(reply, 0), sizeof scan->cursor);
    for (size_t i = 0; i < redis_count(flat); i += 2) {
        const char *member = text_at(flat, i);
        g_hash_table_add(scan->digests, g_strndup(member, strcspn(member, " ")));
    }
}

bool schedules_keep_blobs(struct blocking *redis, const char *project, int64_t ended_ms,
                          GHashTable *digests, struct error *err)
{
    struct blob_scan scan = {digests, "0"};
    do {
        struct redis_words *words = state_words(blocking_state(redis));
        redis_add_text(words, project);
        redis_add_number(words, ended_ms);
        redis_add_text(words, scan.cursor);
        state_run(blocking_state(redis), SCRIPT_SCHEDULES_BLOBS, words, blocking_done, redis);
        if (!blocking_await(redis, read_blobs, &scan, err)) {
            return false;
        }
    } while (!g_str_equal(scan.cursor, "0"));
    return true;
}
