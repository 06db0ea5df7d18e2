/* Reading the catalog, and this process's copy of it. */
#include <string.h>

#include "lib/base/clock.h"
#include "state/catalog_parts.h"
#include "state/scripts.h"

#define KEPT_MS (2 * SECOND_MS)
#define PATIENCE_MS (2 * SECOND_MS)
#define RETRY_MS 25
#define MOST_KEPT_BYTES (4 * MIB)

const char *const catalog_kind_names[CATALOG_KINDS] = {"project",  "key",     "secret",
                                                       "template", "sandbox", "schedule"};

static void entry_free(void *pointer)
{
    struct catalog_entry *entry = pointer;
    json_decref(entry->document);
    project_drop(&entry->project);
    g_free(entry);
}

static int compare(const void *a, const void *b, void *unused)
{
    (void)unused;
    return strcmp(a, b);
}

static void ask_again(void *context);

struct catalog *catalog_new(struct event_base *base, const struct settings *settings,
                            struct state *state, struct blob_store *store, struct pool *pool)
{
    struct catalog *catalog = g_new(struct catalog, 1);
    *catalog = (struct catalog){settings,
                                state,
                                store,
                                pool,
                                .retry = alarm_new(base, ask_again, catalog),
                                .entries = g_tree_new_full(compare, NULL, g_free, entry_free)};
    return catalog;
}

void catalog_stop(struct catalog *catalog)
{
    if (catalog) {
        catalog->is_stopping = true;
        ask_again(catalog);
    }
}

void catalog_free(struct catalog *catalog)
{
    if (catalog) {
        g_tree_unref(catalog->entries);
        alarm_free(catalog->retry);
        g_free(catalog);
    }
}

static void forget(struct catalog *catalog)
{
    g_tree_remove_all(catalog->entries);
    catalog->entry_bytes = 0;
    catalog->expiry_ms = clock_boot_ms() + KEPT_MS;
}

void catalog_hear(struct catalog *catalog, const char *subject)
{
    if (!subject || g_str_equal(subject, "catalog")) {
        catalog->epoch++;
        forget(catalog);
    }
}

static char *label_of(struct catalog_name name)
{
    return g_strjoin(" ", catalog_kind_names[name.kind], name.project, name.name, NULL);
}

const struct catalog_entry *catalog_peek(struct catalog *catalog, struct catalog_name name)
{
    g_autofree char *label = label_of(name);
    return clock_boot_ms() < catalog->expiry_ms ? g_tree_lookup(catalog->entries, label) : NULL;
}

struct redis_words *catalog_words(struct state *state, struct catalog_name name)
{
    struct redis_words *words = state_words(state);
    redis_add_text(words, catalog_kind_names[name.kind]);
    redis_add_text(words, name.project);
    redis_add_text(words, name.name);
    return words;
}

/* A call that waits, for a short while, until Redis has been refilled. */
struct question {
    struct catalog *catalog;
    enum script script;
    struct redis_words *words;
    int64_t deadline_ms;
    redis_done *done;
    void *context;
};

static void on_answer(void *context, const struct redis_reply *reply, const struct error *failure)
{
    struct question *question = context;
    struct catalog *catalog = question->catalog;
    struct error err = {
        ERROR_UNAVAILABLE,
        .message = "Redis has restarted, and is being refilled from the object store; try again"};
    bool is_stale = g_str_equal(redis_text(redis_at(reply, 0)), "stale");
    if (is_stale && redis_size(redis_at(reply, 1)) > 0) {
        catalog_start_refill(catalog, redis_text(redis_at(reply, 1)));
    }
    if (is_stale && !catalog->is_stopping && clock_boot_ms() < question->deadline_ms) {
        if (catalog->waiting.length == 0) {
            alarm_set(catalog->retry, RETRY_MS);
        }
        g_queue_push_tail(&catalog->waiting, question);
        return;
    }
    bool is_good = !failure && !is_stale && state_reply_is_ok(reply, &err);
    question->done(question->context, is_good ? reply : NULL, is_good ? NULL : failure ?: &err);
    redis_words_free(question->words);
    g_free(question);
}

static void ask(struct question *question)
{
    struct redis_words *words = redis_words();
    redis_add_words(words, question->words);
    state_run(question->catalog->state, question->script, words, on_answer, question);
}

static void ask_again(void *context)
{
    struct catalog *catalog = context;
    while (catalog->waiting.length > 0) {
        ask(g_queue_pop_head(&catalog->waiting));
    }
}

void catalog_ask(struct catalog *catalog, enum script script, struct redis_words *words,
                 redis_done *done, void *context)
{
    struct question *question = g_new(struct question, 1);
    *question =
        (struct question){catalog, script, words, clock_boot_ms() + PATIENCE_MS, done, context};
    ask(question);
}

struct reading {
    struct catalog *catalog;
    enum catalog_kind kind;
    char *label;
    uint64_t epoch;
    catalog_found *found;
    void *context;
};

static bool parse(const struct reading *reading, const struct redis_reply *json,
                  struct catalog_entry *entry, struct error *err)
{
    const char *name = strrchr(reading->label, ' ') + 1;
    bool is_project = reading->kind == CATALOG_PROJECT;
    if (redis_size(json) > 0) {
        entry->document = json_loadb(redis_text(json), redis_size(json), JSON_ALLOW_NUL, NULL);
    } else if (is_project && g_str_equal(name, DEFAULT_PROJECT)) {
        entry->document = json_pack("{ss}", "name", name);
    } else {
        return error_set(err, ERROR_NOT_FOUND, "there is no %s \"%s\"",
                         catalog_kind_names[reading->kind], name);
    }
    entry->project = is_project ? project_read(entry->document, TYPING_STRICT, err) : NULL;
    if (is_project && !entry->project) {
        /* A newer mayfly wrote it, and may yet replace this one. */
        document_name_field(err);
        return error_set(err, ERROR_UNAVAILABLE, "project \"%s\" is unreadable: %s", name,
                         err->message);
    }
    return true;
}

static void on_read(void *context, const struct redis_reply *reply, const struct error *failure)
{
    g_autofree struct reading *reading = context;
    g_autofree char *label = reading->label;
    struct catalog *catalog = reading->catalog;
    struct catalog_entry *entry = g_new0(struct catalog_entry, 1);
    struct error err;
    bool is_good = !failure && parse(reading, redis_at(reply, 1), entry, &err);
    reading->found(reading->context, is_good ? entry : NULL, is_good ? NULL : failure ?: &err);

    /* A notice may have overtaken the reply. */
    if (!is_good || reading->epoch != catalog->epoch) {
        entry_free(entry);
        return;
    }
    if (clock_boot_ms() >= catalog->expiry_ms || catalog->entry_bytes > MOST_KEPT_BYTES) {
        forget(catalog);
    }
    catalog->entry_bytes += redis_size(redis_at(reply, 1));
    g_tree_replace(catalog->entries, g_steal_pointer(&label), entry);
}

void catalog_read(struct catalog *catalog, struct catalog_name name, catalog_found *found,
                  void *context)
{
    struct reading *reading = g_new(struct reading, 1);
    *reading = (struct reading){catalog, name.kind, label_of(name), catalog->epoch, found, context};
    catalog_ask(catalog, SCRIPT_CATALOG_READ, catalog_words(catalog->state, name), on_read,
                reading);
}

void catalog_find(struct catalog *catalog, struct catalog_name name, catalog_found *found,
                  void *context)
{
    const struct catalog_entry *entry = catalog_peek(catalog, name);
    if (entry) {
        found(context, entry, NULL);
    } else {
        catalog_read(catalog, name, found, context);
    }
}

struct listing {
    catalog_listed *listed;
    void *context;
};

static void on_listed(void *context, const struct redis_reply *reply, const struct error *failure)
{
    g_autofree struct listing *listing = context;
    if (failure) {
        listing->listed(listing->context, NULL, NULL, failure);
        return;
    }
    const char *cursor = redis_text(redis_at(reply, 1));
    const struct redis_reply *page = redis_at(reply, 2);
    json_auto_t *documents = json_array();
    for (size_t i = 0; i < redis_count(page); i++) {
        json_array_append_new(documents,
                              json_loads(redis_text(redis_at(page, i)), JSON_ALLOW_NUL, NULL));
    }
    listing->listed(listing->context, documents, *cursor ? cursor : NULL, NULL);
}

void catalog_list(struct catalog *catalog, struct catalog_name after, catalog_listed *listed,
                  void *context)
{
    struct listing *listing = g_new(struct listing, 1);
    *listing = (struct listing){listed, context};
    catalog_ask(catalog, SCRIPT_CATALOG_LIST, catalog_words(catalog->state, after), on_listed,
                listing);
}
