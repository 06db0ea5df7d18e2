#include "state/catalog_refill.h"

#include <string.h>

#include "lib/base/cleanup.h"
#include "lib/base/log.h"
#include "lib/blob/listing.h"
#include "state/catalog_parts.h"
#include "state/objects.h"
#include "state/scripts.h"

#define BATCH_VERSIONS 200

/* Versions, and the text that each borrows. */
struct batch {
    size_t count;
    struct version versions[BATCH_VERSIONS];
    char **texts[BATCH_VERSIONS];
    char verdicts[BATCH_VERSIONS][8];
};

struct refill {
    struct blocking *redis;
    struct blob_store *store;
    enum catalog_kind kind;
    struct batch listed;
    struct batch lapsed; /* deletions, which must outlast every older version */
};

static void batch_clear(struct batch *batch)
{
    while (batch->count > 0) {
        g_strfreev(batch->texts[--batch->count]);
    }
}

static void read_verdicts(void *into, const struct redis_reply *reply)
{
    struct batch *batch = into;
    for (size_t i = 0; i < batch->count; i++) {
        g_strlcpy(batch->verdicts[i], redis_text(redis_at(reply, i)), sizeof batch->verdicts[i]);
    }
}

static bool compare(struct blocking *redis, const char *current_run, bool is_alone,
                    struct batch *batch, struct error *err)
{
    struct redis_words *words = state_words(blocking_state(redis));
    redis_add_text(words, current_run);
    redis_add_number(words, is_alone);
    for (const struct version *at = batch->versions; at < batch->versions + batch->count; at++) {
        redis_add_text(words, catalog_kind_names[at->name.kind]);
        redis_add_text(words, at->name.project);
        redis_add_text(words, at->name.name);
        redis_add_number(words, at->stamp);
    }
    state_run(blocking_state(redis), SCRIPT_CATALOG_COMPARE, words, blocking_done, redis);
    return blocking_await(redis, read_verdicts, batch, err);
}

static void read_stamp(void *into, const struct redis_reply *reply)
{
    *(int64_t *)into = redis_number(reply);
}

static bool delete_version(const struct refill *refill, struct version version, struct error *err)
{
    g_autofree char *key = version_key(version);
    return version.stamp == 0 || blob_delete(refill->store, key, err);
}

static bool supply(const struct refill *refill, struct version version, struct error *err)
{
    g_autofree char *key = version_key(version);
    g_autoptr(GBytes) json = blob_get(refill->store, key, CATALOG_DOCUMENT_MAX_BYTES, err);
    if (!json) {
        /* Its successor's writer has told Redis. */
        return err->kind == ERROR_NOT_FOUND;
    }
    catalog_apply(blocking_state(refill->redis), version, json, blocking_done, refill->redis);
    return blocking_await(refill->redis, read_stamp, &version.stamp, err) &&
           delete_version(refill, version, err);
}

static bool settle(struct refill *refill, struct batch *batch, struct error *err)
{
    struct batch *lapsed = &refill->lapsed;
    bool is_good = batch->count == 0 || compare(refill->redis, NULL, batch == lapsed, batch, err);
    for (size_t i = 0; is_good && i < batch->count; i++) {
        if (g_str_equal(batch->verdicts[i], "missing")) {
            is_good = supply(refill, batch->versions[i], err);
        } else if (g_str_equal(batch->verdicts[i], "dead")) {
            is_good = delete_version(refill, batch->versions[i], err);
        } else if (g_str_equal(batch->verdicts[i], "lapsed") && lapsed->count < BATCH_VERSIONS) {
            lapsed->versions[lapsed->count] = batch->versions[i];
            lapsed->texts[lapsed->count++] = g_steal_pointer(&batch->texts[i]);
        }
    }
    batch_clear(batch);
    return is_good;
}

static bool visit(void *context, const struct blob_entry *entry, struct error *err)
{
    struct refill *refill = context;
    struct batch *batch = &refill->listed;
    g_auto(GStrv) steps = g_strsplit(entry->key + strlen(CATALOG_FOLDER "/"), "/", -1);
    gint64 stamp = 0;
    if (g_strv_length(steps) == 4 &&
        g_ascii_string_to_signed(steps[3], 10, 1, INT64_MAX, &stamp, NULL)) {
        batch->versions[batch->count] = (struct version){{refill->kind, steps[1], steps[2]}, stamp};
        batch->texts[batch->count++] = g_steal_pointer(&steps);
    }
    return batch->count < BATCH_VERSIONS || settle(refill, batch, err);
}

static bool refill_kinds(struct blocking *redis, struct blob_store *store, enum catalog_kind first,
                         enum catalog_kind limit, struct error *err)
{
    g_autofree struct refill *refill = g_new(struct refill, 1);
    *refill = (struct refill){redis, store, .kind = first};
    bool is_good = true;
    for (; is_good && refill->kind < limit; refill->kind++) {
        g_autofree char *folder =
            g_strconcat(CATALOG_FOLDER "/", catalog_kind_names[refill->kind], NULL);
        is_good = blob_list(store, folder, visit, refill, err) &&
                  settle(refill, &refill->listed, err) && settle(refill, &refill->lapsed, err);
    }
    batch_clear(&refill->listed);
    batch_clear(&refill->lapsed);
    return is_good;
}

bool catalog_refill(struct blocking *redis, struct blob_store *store, struct error *err)
{
    return refill_kinds(redis, store, CATALOG_PROJECT, CATALOG_KINDS, err);
}

static bool vouch_for_schedules(struct blocking *redis, const char *run, struct error *err)
{
    struct redis_words *words = state_words(blocking_state(redis));
    redis_add_text(words, run);
    state_run(blocking_state(redis), SCRIPT_SCHEDULES_VOUCH, words, blocking_done, redis);
    return blocking_await(redis, NULL, NULL, err);
}

static void refill_for_run(void *context)
{
    struct catalog *catalog = context;
    struct blob_store *store = catalog->store;
    g_autofree struct batch *none = g_new0(struct batch, 1);
    struct error err;
    CLEANUP(blocking_drop)
    struct blocking *redis = blocking_new(catalog->settings, &catalog->is_stopping, &err);
    /* Schedules can be many, and only their ticks wait for them. */
    bool is_good = redis && fleet_insist(blocking_state(redis), store, &err) &&
                   refill_kinds(redis, store, CATALOG_PROJECT, CATALOG_SCHEDULE, &err) &&
                   compare(redis, catalog->refilling_run, false, none, &err) &&
                   refill_kinds(redis, store, CATALOG_SCHEDULE, CATALOG_KINDS, &err) &&
                   vouch_for_schedules(redis, catalog->refilling_run, &err);
    if (!is_good && !catalog->is_stopping) {
        log_warning("refill Redis with projects, keys and secrets: %s", err.message);
    }
}

static void on_refilled(void *context)
{
    g_clear_pointer(&((struct catalog *)context)->refilling_run, g_free);
}

void catalog_start_refill(struct catalog *catalog, const char *run)
{
    if (!catalog->refilling_run && !catalog->is_stopping) {
        catalog->refilling_run = g_strdup(run);
        pool_run(catalog->pool, refill_for_run, on_refilled, catalog);
    }
}
