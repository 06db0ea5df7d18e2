/* Finding a live sandbox, and the changes that need no new worker. */
#include <string.h>

#include "dispatcher/live/change.h"

struct change *change_new(struct live_name name, live_found *found, void *context)
{
    struct change *change = g_new(struct change, 1);
    *change = (struct change){name.services, g_strdup(name.project), g_strdup(name.id), found,
                              .context = context};
    name.services->open_calls++;
    return change;
}

void change_conclude(void *context, const struct live_record *record, const struct error *err)
{
    struct change *change = context;
    change->found(change->context, err ? NULL : record, err);
    change->services->open_calls--;
    json_decref(change->request);
    live_order_drop(&change->order);
    g_clear_pointer(&change->placing.refusers, g_ptr_array_unref);
    g_clear_pointer(&change->watch, watch_free);
    alarm_free(change->alarm);
    g_clear_pointer(&change->texts, g_string_chunk_free);
    g_free((char *)change->placing.once);
    g_free(change->project);
    g_free(change->id);
    g_free(change);
}

void change_on_answered(void *change, json_t *note, const struct error *err)
{
    (void)note;
    if (err) {
        change_conclude(change, NULL, err);
    } else {
        live_find(change_name(change), change_conclude, change);
    }
}

static void on_read(void *change, const struct redis_reply *reply, const struct error *failure)
{
    struct live_record record = live_record_read(redis_at(reply, 1));
    struct error err = failure ? *failure : (struct error){0};
    if (err.kind == ERROR_NOT_FOUND) {
        error_record_field(&err, "sandbox");
    }
    change_conclude(change, &record, failure ? &err : NULL);
}

static void read_record(struct live_name name, bool kills, live_found *found, void *context)
{
    /* No sandbox has the empty id, and Redis is to see no text that is not one. */
    bool is_id = text_rule_check(&live_id_rule, name.id, strlen(name.id), &(struct error){0});
    state_live_read(name.services->catalog, name.project, is_id ? name.id : "", kills, on_read,
                    change_new(name, found, context));
}

void live_find(struct live_name name, live_found *found, void *context)
{
    read_record(name, false, found, context);
}

static void ask_if_running(void *context, const struct live_record *record, const struct error *err)
{
    struct change *change = context;
    if (err) {
        change_conclude(change, NULL, err);
    } else if (record->state != LIVE_RUNNING) {
        struct error absence = live_absence(record);
        change_conclude(change, NULL, &absence);
    } else {
        reach_ask_worker(change->services, record, g_steal_pointer(&change->request),
                         change_on_answered, change);
    }
}

/* Unlike reach_ask(), this wakes no sandbox. */
static void ask(struct live_name name, json_t *request, live_found *found, void *context)
{
    struct change *change = change_new(name, found, context);
    change->request = request;
    live_find(name, ask_if_running, change);
}

void live_extend(struct live_name name, int64_t lifetime_ms, bool only_longer, live_found *found,
                 void *context)
{
    ask(name,
        json_pack("{ss sI sb}", "op", "extend", "lifetime_ms", (json_int_t)lifetime_ms,
                  "only_longer", only_longer),
        found, context);
}

void live_pause(struct live_name name, live_found *found, void *context)
{
    ask(name, json_pack("{ss}", "op", "pause"), found, context);
}

static void on_project(void *context, const struct catalog_entry *entry,
                       const struct error *failure)
{
    struct change *change = context;
    struct network network = {0};
    struct error err;
    if (failure) {
        change_conclude(change, NULL, failure);
    } else if (field_network.read(&(struct field){0}, json_object_get(change->request, "network"),
                                  TYPING_STRICT, &network, &err) &&
               network_check_within(&network, &entry->project->network, &err)) {
        live_find(change_name(change), ask_if_running, change);
    } else {
        error_record_field(&err, "network");
        document_name_field(&err);
        change_conclude(change, NULL, &err);
    }
}

void live_set_network(struct live_name name, const json_t *network, live_found *found,
                      void *context)
{
    struct change *change = change_new(name, found, context);
    change->request = json_pack("{ss so}", "op", "network", "network", json_deep_copy(network));
    catalog_read(name.services->catalog, catalog_project_name(name.project), on_project, change);
}

/* Killing: Redis first, then the worker, and then what its pauses have saved. */

static void keep_record(struct change *change, const struct live_record *record)
{
    struct live_record *kept = &change->before;
    const char **texts[] = {&kept->id,      &kept->project, &kept->order,   &kept->template,
                            &kept->saved,   &kept->reason,  &kept->message, &kept->worker,
                            &kept->address, &kept->secret};
    *kept = *record;
    change->texts = g_string_chunk_new(KIB);
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        *texts[i] = g_string_chunk_insert(change->texts, *texts[i]);
    }
}

static void on_forgotten(void *context, bool existed, const struct error *err)
{
    (void)existed;
    struct change *change = context;
    change_conclude(change, &change->before, err && err->kind != ERROR_NOT_FOUND ? err : NULL);
}

/* A worker that could not be told finds out when it next renews its lease. */
static void forget_files(void *context, json_t *note, const struct error *err)
{
    (void)note, (void)err;
    struct change *change = context;
    const struct live_record *before = &change->before;
    if (*before->saved) {
        state_live_forget(change->services->catalog, before->project, before->id, on_forgotten,
                          change);
    } else {
        change_conclude(change, before, NULL);
    }
}

static void on_killed(void *context, const struct live_record *record, const struct error *err)
{
    struct change *change = context;
    if (err) {
        change_conclude(change, NULL, err);
        return;
    }
    keep_record(change, record);
    if (*record->worker) {
        reach_ask_worker(change->services, record, json_pack("{ss}", "op", "kill"), forget_files,
                         change);
    } else {
        forget_files(change, NULL, NULL);
    }
}

void live_kill(struct live_name name, live_found *found, void *context)
{
    read_record(name, true, on_killed, change_new(name, found, context));
}
