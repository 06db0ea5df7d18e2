/* A snapshot is a template that a live sandbox has stored, under a name. */
#include "dispatcher/live/lifecycle.h"
#include "dispatcher/live/reach.h"
#include "dispatcher/shelving.h"
#include "lib/base/id.h"
#include "schemas/template.h"

struct snapshot {
    struct services *services;
    char *project, *id, *name;
    live_snapshot_made *made;
    void *context;
};

static void conclude(void *context, json_t *template, const struct error *err)
{
    struct snapshot *snapshot = context;
    json_auto_t *shown = json_copy(template);
    json_object_del(shown, "manifest");
    snapshot->made(snapshot->context, shown, err);
    g_free(snapshot->project);
    g_free(snapshot->id);
    g_free(snapshot->name);
    g_free(snapshot);
}

static void give_name(struct snapshot *snapshot, const char *hex)
{
    shelving_make(snapshot->services, snapshot->project,
                  json_pack("{ss ss+}", "name", snapshot->name, "from", DIGEST_PREFIX, hex),
                  json_pack("{ss}", "sandbox", snapshot->id), conclude, snapshot);
}

static void on_stored(void *snapshot, json_t *note, const struct error *err)
{
    if (err) {
        conclude(snapshot, NULL, err);
    } else {
        give_name(snapshot, json_string_value(json_object_get(note, "digest")) ?: "");
    }
}

static void on_sandbox(void *context, const struct live_record *record, const struct error *err)
{
    struct snapshot *snapshot = context;
    if (err) {
        conclude(snapshot, NULL, err);
    } else if (record->state == LIVE_RUNNING) {
        reach_ask_worker(snapshot->services, record, json_pack("{ss}", "op", "snapshot"), on_stored,
                         snapshot);
    } else if (record->state == LIVE_PAUSED) {
        give_name(snapshot, record->saved);
    } else {
        struct error absence = live_absence(record);
        conclude(snapshot, NULL, &absence);
    }
}

/* It is checked again when it is given. This spares the sandbox a saving in vain. */
static void on_namesake(void *context, const struct catalog_entry *entry,
                        const struct error *failure)
{
    struct snapshot *snapshot = context;
    struct error err;
    if (failure && failure->kind != ERROR_NOT_FOUND) {
        conclude(snapshot, NULL, failure);
    } else if (!shelving_check_snapshot(snapshot->name, entry ? entry->document : NULL,
                                        snapshot->id, &err)) {
        conclude(snapshot, NULL, &err);
    } else {
        live_find((struct live_name){snapshot->services, snapshot->project, snapshot->id},
                  on_sandbox, snapshot);
    }
}

void live_snapshot(struct live_name name, const char *template_name, live_snapshot_made *made,
                   void *context)
{
    struct snapshot *snapshot = g_new(struct snapshot, 1);
    *snapshot = (struct snapshot){
        name.services,
        g_strdup(name.project),
        g_strdup(name.id),
        template_name ? g_strdup(template_name) : g_strconcat("snapshot-", id_new().text, NULL),
        made,
        context,
    };
    catalog_read(name.services->catalog,
                 (struct catalog_name){CATALOG_TEMPLATE, name.project, snapshot->name}, on_namesake,
                 snapshot);
}
