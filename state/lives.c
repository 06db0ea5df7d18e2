#include "state/lives.h"

#include "lib/base/cleanup.h"
#include "state/catalog_parts.h"

struct live_record live_record_read(const struct redis_reply *reply)
{
    enum live_state state = LIVE_STARTING;
    while (state < LIVE_ENDED &&
           !g_str_equal(live_state_names[state], redis_text(redis_at(reply, 2)))) {
        state++;
    }
    return (struct live_record){
        .id = redis_text(redis_at(reply, 0)),
        .project = redis_text(redis_at(reply, 1)),
        .state = state,
        .generation = redis_number(redis_at(reply, 3)),
        .order = redis_text(redis_at(reply, 4)),
        .template = redis_text(redis_at(reply, 5)),
        .saved = redis_text(redis_at(reply, 6)),
        .created_ms = redis_number(redis_at(reply, 7)),
        .started_ms = redis_number(redis_at(reply, 8)),
        .expires_ms = redis_number(redis_at(reply, 9)),
        .stopped_ms = redis_number(redis_at(reply, 10)),
        .reason = redis_text(redis_at(reply, 11)),
        .message = redis_text(redis_at(reply, 12)),
        .worker = redis_text(redis_at(reply, 13)),
        .address = redis_text(redis_at(reply, 14)),
        .secret = redis_text(redis_at(reply, 15)),
    };
}

bool live_record_is_past(const struct live_record *record)
{
    return record->state == LIVE_ENDED || (record->state == LIVE_LOST && !*record->saved);
}

static void add_secrets(struct redis_words *words, const struct live_order *order)
{
    g_autoptr(GString) list = g_string_new(NULL);
    json_auto_t *names = live_order_secrets(order);
    const char *name;
    json_t *value;
    json_object_foreach (names, name, value) {
        g_string_append_printf(list, "%s ", name);
    }
    redis_add_text(words, list->str);
}

void state_live_place(struct catalog *catalog, const struct live_placing *placing, redis_done *done,
                      void *context)
{
    const struct job *job = &placing->order->job;
    AUTO_FREE char *order = placing->is_new ? live_order_format(placing->order) : NULL;
    struct redis_words *words = state_words_about(catalog->state, placing->project, placing->id);
    redis_add_text(words, order);
    redis_add_text(words, placing->once);
    redis_add_text(words, job->template);
    add_secrets(words, placing->order);
    state_add_size(words, job_size(job));
    redis_add_number(words, placing->generation);
    for (guint i = 0; i < placing->refusers->len; i++) {
        redis_add_text(words, placing->refusers->pdata[i]);
    }
    catalog_ask(catalog, SCRIPT_LIVE_PLACE, words, done, context);
}

void state_live_read(struct catalog *catalog, const char *project, const char *id, bool kills,
                     redis_done *done, void *context)
{
    struct redis_words *words = state_words_about(catalog->state, project, id);
    redis_add_number(words, kills);
    catalog_ask(catalog, SCRIPT_LIVE_READ, words, done, context);
}

void state_live_list(struct catalog *catalog, const char *project, const char *start, bool is_past,
                     bool is_oldest_first, redis_done *done, void *context)
{
    struct redis_words *words = state_words_about(catalog->state, project, start);
    redis_add_number(words, is_past);
    redis_add_number(words, is_oldest_first);
    catalog_ask(catalog, SCRIPT_LIVE_LIST, words, done, context);
}

void state_live_report(struct state *state, const struct live_report *report, redis_done *done,
                       void *context)
{
    struct redis_words *words = state_words_about(state, report->project, report->id);
    redis_add_text(words, report->worker);
    redis_add_number(words, report->generation);
    redis_add_text(words, report->order);
    redis_add_text(words, report->template);
    redis_add_number(words, report->created_ms);
    redis_add_text(words, live_state_names[report->state]);
    redis_add_number(words, report->age_ms);
    redis_add_number(words, report->left_ms);
    redis_add_text(words, report->reason);
    redis_add_text(words, report->message);
    state_run(state, SCRIPT_LIVE_REPORT, words, done, context);
}

void state_live_pause(struct catalog *catalog, const struct live_report *report, const char *saved,
                      catalog_written *written, void *context)
{
    json_auto_t *entry = json_pack(
        "{ss ss ss sI sI ss ss}", "digest", saved, "template", report->template, "order",
        report->order, "generation", (json_int_t)report->generation, "created_ms",
        (json_int_t)report->created_ms, "reason", report->reason, "message", report->message);
    catalog_write(catalog, (struct catalog_name){CATALOG_SANDBOX, report->project, report->id},
                  CATALOG_PUT, entry, written, context);
}

void state_live_forget(struct catalog *catalog, const char *project, const char *id,
                       catalog_written *written, void *context)
{
    catalog_write(catalog, (struct catalog_name){CATALOG_SANDBOX, project, id}, CATALOG_DELETE,
                  NULL, written, context);
}

void state_live_beat(struct state *state, const struct settings *settings,
                     const struct live_host *host, const GList *ids, redis_done *done,
                     void *context)
{
    struct redis_words *words = state_words(state);
    redis_add_text(words, host->worker);
    redis_add_text(words, host->address);
    redis_add_text(words, host->secret);
    state_add_size(words, host->size);
    redis_add_number(words, host->is_open);
    redis_add_number(words, host->lease_ms);
    redis_add_number(words, settings->paused_retention_ms);
    for (const GList *at = ids; at; at = at->next) {
        redis_add_text(words, at->data);
    }
    state_run(state, SCRIPT_LIVE_BEAT, words, done, context);
}
