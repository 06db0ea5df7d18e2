/* Templates, and the builds that their tags stand for, as E2B shows them. */
#include <string.h>

#include "dispatcher/e2b/envd.h"
#include "dispatcher/e2b/routes.h"
#include "dispatcher/e2b/tags.h"
#include "dispatcher/e2b/template_names.h"
#include "dispatcher/e2b/visit.h"

static json_t *describe_build(const struct call *call, const json_t *entry)
{
    const struct project_limits *project = &call->policy->limits;
    json_t *given = json_object_get(entry, "limits");
    struct limits limits = {0};
    if (given) {
        table_read(&limit_table, given, TYPING_STRICT, &limits, &(struct error){0});
    }
    limits_fill(&limits, given, &project->defaults, &project->most);
    json_t *time = tags_time_of(entry);
    return json_pack("{so ss sO so sI sI sI ss}", "buildID", tags_build_of(entry), "status",
                     "ready", "createdAt", time, "updatedAt", time, "cpuCount",
                     (json_int_t)e2b_cores(limits.cpu_millis), "memoryMB",
                     (json_int_t)(limits.memory_bytes / MIB), "diskSizeMB",
                     (json_int_t)(limits.disk_bytes / MIB), "envdVersion", ENVD_VERSION);
}

/* Nothing counts its sandboxes, or the builds that no tag stands for. */
static json_t *describe(const struct call *call, const char *name, const json_t *entry)
{
    json_t *shown = describe_build(call, entry);
    json_object_update_new(shown, json_pack("{ss s[s] s[s] sb sb ss sn sn si si}", "templateID",
                                            name, "names", name, "aliases", name, "public", false,
                                            "isDefault", g_str_equal(name, BASE_TEMPLATE),
                                            "buildStatus", "ready", "createdBy", "lastSpawnedAt",
                                            "spawnCount", 0, "buildCount", 1));
    return shown;
}

static void show(struct call *call)
{
    const struct tagging *tagging = call->work;
    json_t *first = json_object_iter_value(json_object_iter(tagging->entries));
    json_t *usual = json_object_get(tagging->entries, DEFAULT_TAG);
    json_t *shown = describe(call, tagging->name, usual ?: first);
    json_object_set_new(shown, "defaultBuild", usual ? describe_build(call, usual) : NULL);
    call_reply(call, shown);
}

void e2b_templates_show(struct call *call)
{
    tags_gather(call, call->part, show);
}

static bool is_wanted(const struct call *call, const char *parameter, const char *value)
{
    const char *list = http_request_parameter(call->request, parameter);
    g_auto(GStrv) wanted = g_strsplit(list ?: value, ",", -1);
    return g_strv_contains((const char *const *)wanted, value);
}

static void list_builds(struct call *call)
{
    const struct tagging *tagging = call->work;
    json_auto_t *by_id = json_object();
    json_auto_t *chosen = json_object();
    const char *key;
    json_t *value;
    json_object_foreach (tagging->entries, key, value) {
        json_auto_t *fresh = describe_build(call, value);
        const char *id = json_string_value(json_object_get(fresh, "buildID"));
        if (!json_object_get(by_id, id)) {
            json_object_set_new(fresh, "tags", json_array());
            json_object_set(by_id, id, fresh);
        }
        json_t *build = json_object_get(by_id, id);
        json_array_append_new(json_object_get(build, "tags"), json_string(key));
        if (is_wanted(call, "tags", key) && is_wanted(call, "statuses", "ready")) {
            json_object_set(chosen, id, build);
        }
    }
    json_t *list = json_array();
    json_object_foreach (chosen, key, value) {
        json_array_append(list, value);
    }
    call_reply(call, list);
}

void e2b_templates_list_builds(struct call *call)
{
    tags_gather(call, call->part, list_builds);
}

static void on_listed(void *context, json_t *entries, const char *cursor,
                      const struct error *failure)
{
    struct call *call = context;
    int64_t limit = INT32_MAX;
    struct error err;
    if (failure || !call_number(call, "limit", 1, INT32_MAX, &limit, &err)) {
        call_fail(call, failure ?: &err);
        return;
    }
    json_t *page = json_array();
    for (size_t i = 0; i < json_array_size(entries) && (int64_t)json_array_size(page) < limit;
         i++) {
        const json_t *entry = json_array_get(entries, i);
        const char *name = json_string_value(json_object_get(entry, "name"));
        if (!strstr(name, TAG_MARK) && !json_object_get(entry, "sandbox")) {
            json_array_append_new(page, describe(call, name, entry));
        }
        if ((int64_t)json_array_size(page) == limit && i + 1 < json_array_size(entries)) {
            cursor = name;
        }
    }
    if (cursor) {
        http_request_add_header(call->request, "X-Next-Token", cursor);
    }
    call_reply(call, page);
}

void e2b_templates_list(struct call *call)
{
    const char *after = http_request_parameter(call->request, "nextToken");
    catalog_list(call->services->catalog,
                 (struct catalog_name){CATALOG_TEMPLATE, call->project, after}, on_listed, call);
}
