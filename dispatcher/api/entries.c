#include "dispatcher/api/entries.h"

#include <string.h>

struct catalog_name entries_name(const struct call *call)
{
    enum catalog_kind kind = call->route->kind;
    return (struct catalog_name){kind, kind == CATALOG_PROJECT ? CATALOG_FLEET : call->project,
                                 call->id};
}

void entries_fill_name(const struct call *call, json_t *document)
{
    const json_t *name = json_object_get(document, "name");
    if (call->id && (!name || json_is_null(name))) {
        json_object_set_new(document, "name", json_string(call->id));
    }
}

bool entries_take_name(struct call *call, const char *name, const struct text_rule *rule,
                       struct error *err)
{
    call->id = call->id ?: g_strdup(name);
    if (!call->id) {
        error_record(err, ERROR_INVALID, "is required");
    } else if (name && !g_str_equal(name, call->id)) {
        error_record(err, ERROR_INVALID, "is not the \"%s\" of the path", call->id);
    } else if (text_rule_check(rule, call->id, strlen(call->id), err)) {
        return true;
    }
    return error_in_field(err, "name");
}

static json_t *shown(json_t *document)
{
    json_t *copy = json_copy(document);
    json_object_del(copy, "private");
    return copy;
}

static void on_listed(void *context, json_t *documents, const char *cursor, const struct error *err)
{
    struct call *call = context;
    if (err) {
        call_fail(call, err);
        return;
    }
    json_t *list = json_array();
    for (size_t i = 0; i < json_array_size(documents); i++) {
        json_array_append_new(list, shown(json_array_get(documents, i)));
    }
    call_reply(call, json_pack("{s+o ss?}", catalog_kind_names[call->route->kind], "s", list,
                               "cursor", cursor));
}

void entries_list(struct call *call)
{
    struct catalog_name after = entries_name(call);
    after.name = http_request_parameter(call->request, "cursor");
    catalog_list(call->services->catalog, after, on_listed, call);
}

static void on_found(void *context, const struct catalog_entry *entry, const struct error *err)
{
    if (err) {
        call_fail(context, err);
    } else {
        call_reply(context,
                   entry->project ? project_write(entry->project) : shown(entry->document));
    }
}

void entries_show(struct call *call)
{
    catalog_read(call->services->catalog, entries_name(call), on_found, call);
}

static void on_written(void *context, bool existed, const struct error *err)
{
    struct call *call = context;
    json_t *answer = g_steal_pointer(&call->answer);
    if (err) {
        json_decref(answer);
        call_fail(call, err);
    } else {
        call->status = existed ? 200 : 201;
        call_reply(call, answer);
    }
}

void entries_store(struct call *call, json_t *document, json_t *extra)
{
    call->answer = shown(document);
    json_object_update_new(call->answer, extra ?: json_object());
    enum catalog_change change =
        g_str_equal(call->route->method, "POST") ? CATALOG_CREATE : CATALOG_PUT;
    catalog_write(call->services->catalog, entries_name(call), change, document, on_written, call);
    json_decref(document);
}

void entries_delete(struct call *call)
{
    call->answer = json_pack("{ss sb}", "name", call->id, "deleted", true);
    catalog_write(call->services->catalog, entries_name(call), CATALOG_DELETE, NULL, on_written,
                  call);
}
