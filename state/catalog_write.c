/* A change: Redis stamps it, the object store takes it, Redis takes it, the old version goes. */
#include <inttypes.h>
#include <string.h>

#include "state/catalog_parts.h"
#include "state/scripts.h"

static const int64_t most_names[CATALOG_KINDS] = {
    [CATALOG_PROJECT] = 1000,   [CATALOG_KEY] = 10000,      [CATALOG_SECRET] = 1000,
    [CATALOG_TEMPLATE] = 10000, [CATALOG_SANDBOX] = 200000, [CATALOG_SCHEDULE] = 250000,
};

struct writing {
    struct catalog *catalog;
    struct version version; /* owns its text */
    GBytes *json;
    bool existed, has_failed;
    struct error err;
    catalog_written *written;
    void *context;
};

char *version_key(struct version version)
{
    return g_strdup_printf(CATALOG_FOLDER "/%s/%s/%s/%016" PRId64,
                           catalog_kind_names[version.name.kind], version.name.project,
                           version.name.name, version.stamp);
}

void catalog_apply(struct state *state, struct version version, GBytes *json, redis_done *done,
                   void *context)
{
    struct redis_words *words = catalog_words(state, version.name);
    redis_add_number(words, version.stamp);
    redis_add_bytes(words, json);
    state_run(state, SCRIPT_CATALOG_APPLY, words, done, context);
}

static void conclude(void *context)
{
    struct writing *writing = context;
    writing->written(writing->context, writing->existed,
                     writing->has_failed ? &writing->err : NULL);
    g_free((char *)writing->version.name.project);
    g_free((char *)writing->version.name.name);
    g_bytes_unref(writing->json);
    g_free(writing);
}

static void note_failure(struct writing *writing, const struct error *failure)
{
    if (failure) {
        writing->has_failed = true;
        writing->err = *failure;
    }
}

static void delete_version(void *context)
{
    struct writing *writing = context;
    g_autofree char *key = version_key(writing->version);
    struct error left_for_a_sweep;
    blob_delete(writing->catalog->store, key, &left_for_a_sweep);
}

static void on_applied(void *context, const struct redis_reply *reply, const struct error *failure)
{
    struct writing *writing = context;
    note_failure(writing, failure);
    writing->version.stamp = redis_number(reply);
    catalog_hear(writing->catalog, NULL);
    if (writing->version.stamp > 0) {
        pool_run(writing->catalog->pool, delete_version, conclude, writing);
    } else {
        conclude(writing);
    }
}

static void put_version(void *context)
{
    struct writing *writing = context;
    g_autofree char *key = version_key(writing->version);
    writing->has_failed =
        !blob_put(writing->catalog->store, key, g_bytes_get_data(writing->json, NULL),
                  g_bytes_get_size(writing->json), &writing->err);
}

static void on_put(void *context)
{
    struct writing *writing = context;
    if (writing->has_failed) {
        conclude(writing);
    } else {
        catalog_apply(writing->catalog->state, writing->version, writing->json, on_applied,
                      writing);
    }
}

static void on_stamped(void *context, const struct redis_reply *reply, const struct error *failure)
{
    struct writing *writing = context;
    note_failure(writing, failure);
    writing->version.stamp = redis_number(redis_at(reply, 1));
    writing->existed = redis_number(redis_at(reply, 2));
    if (writing->has_failed) {
        conclude(writing);
    } else {
        pool_run(writing->catalog->pool, put_version, on_put, writing);
    }
}

void catalog_write(struct catalog *catalog, struct catalog_name name, enum catalog_change change,
                   const json_t *document, catalog_written *written, void *context)
{
    static const char *const changes[] = {
        [CATALOG_CREATE] = "create", [CATALOG_PUT] = "put", [CATALOG_DELETE] = "delete"};
    char *json = document ? json_dumps(document, JSON_COMPACT) : g_strdup("");
    struct writing *writing = g_new(struct writing, 1);
    *writing = (struct writing){
        .catalog = catalog,
        .version.name = {name.kind, g_strdup(name.project), g_strdup(name.name)},
        .json = g_bytes_new_take(json, strlen(json)),
        .written = written,
        .context = context,
    };
    struct redis_words *words = catalog_words(catalog->state, name);
    redis_add_text(words, changes[change]);
    redis_add_number(words, most_names[name.kind]);
    catalog_ask(catalog, SCRIPT_CATALOG_STAMP, words, on_stamped, writing);
}
