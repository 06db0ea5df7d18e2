#include "dispatcher/e2b/tags.h"

#include <string.h>

#include "dispatcher/e2b/control.h"
#include "dispatcher/e2b/routes.h"
#include "dispatcher/e2b/template_names.h"
#include "dispatcher/shelving.h"
#include "lib/base/clock.h"

#define BODY_MAX_BYTES (16 * KIB)

static const char *text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static void clear_tagging(void *work)
{
    struct tagging *tagging = work;
    g_free(tagging->name);
    json_decref(tagging->entries);
    json_decref(tagging->tags);
}

static struct tagging *tagging_of(struct call *call)
{
    return call->work ?: call_start_work(call, sizeof(struct tagging), clear_tagging);
}

static void on_tags(void *context, json_t *documents, const char *cursor,
                    const struct error *failure)
{
    (void)cursor;
    struct call *call = context;
    struct tagging *tagging = call->work;
    g_autofree char *prefix = tagged_entry(tagging->name, "");
    for (size_t i = 0; !failure && i < json_array_size(documents); i++) {
        json_t *entry = json_array_get(documents, i);
        if (g_str_has_prefix(text_at(entry, "name"), prefix)) {
            json_object_set(tagging->entries, text_at(entry, "name") + strlen(prefix), entry);
        }
    }
    struct error err;
    if (failure || json_object_size(tagging->entries) == 0) {
        error_record(&err, ERROR_NOT_FOUND, "there is no template \"%s\"", tagging->name);
        call_fail(call, failure ?: &err);
    } else {
        tagging->then(call);
    }
}

static void on_default(void *context, json_t *template, const struct error *err)
{
    struct call *call = context;
    struct tagging *tagging = call->work;
    if (err && err->kind != ERROR_NOT_FOUND) {
        call_fail(call, err);
        return;
    }
    if (template) {
        json_object_set(tagging->entries, DEFAULT_TAG, template);
    }
    g_autofree char *prefix = tagged_entry(tagging->name, "");
    catalog_list(call->services->catalog,
                 (struct catalog_name){CATALOG_TEMPLATE, call->project, prefix}, on_tags, call);
}

void tags_gather(struct call *call, const char *tagged, call_step *then)
{
    struct error err;
    g_auto(GStrv) parts = tagged_name_split(tagged);
    if (!text_rule_check(&tagged_name_rule, tagged, strlen(tagged), &err) ||
        !text_rule_check(&entry_name_rule, parts[0], strlen(parts[0]), &err)) {
        err.kind = ERROR_NOT_FOUND;
        call_fail(call, &err);
        return;
    }
    struct tagging *tagging = tagging_of(call);
    tagging->name = g_strdup(parts[0]);
    tagging->entries = json_object();
    tagging->then = then;
    shelving_find(call->services, call->project, tagging->name, on_default, call);
}

json_t *tags_build_of(const json_t *entry)
{
    const char *hex = text_at(entry, "digest");
    return json_incref(json_object_get(entry, "build"))
               ?: json_sprintf("%.8s-%.4s-%.4s-%.4s-%.12s", hex, hex + 8, hex + 12, hex + 16,
                               hex + 20);
}

json_t *tags_time_of(const json_t *entry)
{
    return json_string(text_at(entry, "updated_at") ?: clock_format(0).text);
}

/* The entry of the tag in `tagged`, or of the default one. Fails the call if there is none. */
static json_t *find_tagged(struct call *call, const char *tagged)
{
    g_auto(GStrv) parts = tagged_name_split(tagged);
    const char *tag = parts[1] ?: DEFAULT_TAG;
    json_t *entry = json_object_get(tagging_of(call)->entries, tag);
    if (!entry) {
        struct error err;
        error_record(&err, ERROR_NOT_FOUND, "\"%s\" has no tag \"%s\"", parts[0], tag);
        call_fail(call, &err);
    }
    return entry;
}

static void show_alias(struct call *call)
{
    if (!strchr(call->part, ':') || find_tagged(call, call->part)) {
        call_reply(call,
                   json_pack("{ss sb}", "templateID", tagging_of(call)->name, "public", false));
    }
}

void e2b_aliases_show(struct call *call)
{
    tags_gather(call, call->part, show_alias);
}

static void list_tags(struct call *call)
{
    json_t *list = json_array();
    const char *tag;
    json_t *entry;
    json_object_foreach (tagging_of(call)->entries, tag, entry) {
        json_array_append_new(list,
                              json_pack("{ss so so}", "tag", tag, "buildID", tags_build_of(entry),
                                        "createdAt", tags_time_of(entry)));
    }
    call_reply(call, list);
}

void e2b_tags_list(struct call *call)
{
    tags_gather(call, call->part, list_tags);
}

/* Changing them, one after another. */

struct change {
    const char *target, *name;
    json_t *tags;
};

static const struct field change_fields[] = {
    {FIELD(text, change, target), .rule = &tagged_name_rule},
    {FIELD(text, change, name), .rule = &tagged_name_rule},
    {FIELD(list, change, tags), .item = &tag_field, .max = TAGS_PER_REQUEST, .required = true},
    {0},
};
static const struct table change_table = {change_fields, sizeof(struct change), NULL};

/* The catalog's name for the next tag to change, to be freed; NULL after the last. */
static char *next_entry(struct tagging *tagging)
{
    const char *tag = json_string_value(json_array_get(tagging->tags, tagging->next++));
    return tag ? tagged_entry(tagging->name, tag) : NULL;
}

static void assign_next(void *context, json_t *template, const struct error *err)
{
    struct call *call = context;
    struct tagging *tagging = call->work;
    g_autofree char *name = next_entry(tagging);
    if (err) {
        call_fail_at_field(call, *err);
    } else if (name) {
        json_t *notes = json_pack("{so sO*}", "build", tags_build_of(template), "limits",
                                  json_object_get(template, "limits"));
        shelving_make(call->services, call->project,
                      json_pack("{ss ss}", "name", name, "from", text_at(template, "name")), notes,
                      assign_next, call);
    } else {
        call->status = 201;
        call_reply(call,
                   json_pack("{sO so}", "tags", tagging->tags, "buildID", tags_build_of(template)));
    }
}

static void assign(struct call *call)
{
    json_t *entry = find_tagged(call, call->part);
    if (entry) {
        assign_next(call, entry, NULL);
    }
}

static void remove_next(void *context, json_t *template, const struct error *err)
{
    (void)template;
    struct call *call = context;
    g_autofree char *name = next_entry(call->work);
    if (err && err->kind != ERROR_NOT_FOUND) {
        call_fail(call, err);
    } else if (name) {
        shelving_unname(call->services, call->project, name, remove_next, call);
    } else {
        control_reply_empty(call);
    }
}

static void remove_tags(struct call *call)
{
    remove_next(call, NULL, NULL);
}

static void remove_all(struct call *call)
{
    struct tagging *tagging = call->work;
    tagging->tags = json_array();
    const char *tag;
    json_t *entry;
    json_object_foreach (tagging->entries, tag, entry) {
        if (call->grant.scope < SCOPE_ADMIN && !json_object_get(entry, "sandbox")) {
            call_fail(call, &(struct error){ERROR_FORBIDDEN,
                                            .message = "deleting a template that is no snapshot "
                                                       "takes a key with the scope admin"});
            return;
        }
        json_array_append_new(tagging->tags, json_string(tag));
    }
    remove_tags(call);
}

void e2b_delete_template(struct call *call)
{
    tags_gather(call, call->part, remove_all);
}

static bool read_change(struct call *call, json_t *document, struct error *err)
{
    struct change change = {0};
    if (!table_read_known(&change_table, document, &change, err)) {
        return false;
    }
    tagging_of(call)->tags = json_incref(change.tags);
    call->part = g_strdup(change.target ?: change.name);
    g_auto(GStrv) parts = call->part ? tagged_name_split(call->part) : NULL;
    return parts ? tagged_name_check_own(parts[0], err)
                 : error_set(err, ERROR_INVALID, "name the template");
}

static void on_change(struct call *call, json_t *document)
{
    struct error err;
    if (read_change(call, document, &err)) {
        tags_gather(call, call->part,
                    g_str_equal(call->route->method, "POST") ? assign : remove_tags);
    } else {
        call_fail_at_field(call, err);
    }
}

void e2b_tags_change(struct call *call)
{
    call_read_json(call, BODY_MAX_BYTES, on_change);
}
