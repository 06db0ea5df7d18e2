/* /v1/projects. A project's key sees that project alone. */
#include "dispatcher/api/entries.h"
#include "lib/base/cleanup.h"
#include "state/topics.h"

static void on_listed(void *context, json_t *documents, const char *cursor, const struct error *err)
{
    struct call *call = context;
    if (err) {
        call_fail(call, err);
        return;
    }
    /* `default` exists whether it was stored or not, and goes where its name does. */
    const char *after = http_request_parameter(call->request, "cursor") ?: "";
    size_t place = 0;
    int order = 1;
    for (; place < json_array_size(documents) && order > 0; place += order > 0) {
        order =
            g_strcmp0(DEFAULT_PROJECT,
                      json_string_value(json_object_get(json_array_get(documents, place), "name")));
    }
    if (g_strcmp0(after, DEFAULT_PROJECT) < 0 && (order < 0 || (order > 0 && !cursor))) {
        json_auto_t *plain = json_pack("{ss}", "name", DEFAULT_PROJECT);
        CLEANUP(project_drop)
        struct project *project = project_read(plain, TYPING_STRICT, &(struct error){0});
        json_array_insert_new(documents, place, project_write(project));
    }
    call_reply(call, json_pack("{sO ss?}", "projects", documents, "cursor", cursor));
}

void projects_list(struct call *call)
{
    if (call->grant.scope < SCOPE_OPERATOR) {
        call_reply(call, json_pack("{s[o] sn}", "projects", project_write(call->policy), "cursor"));
        return;
    }
    catalog_list(call->services->catalog,
                 catalog_project_name(http_request_parameter(call->request, "cursor")), on_listed,
                 call);
}

void projects_show(struct call *call)
{
    struct error err;
    if (call->grant.scope == SCOPE_OPERATOR || g_str_equal(call->id, call->project)) {
        entries_show(call);
    } else {
        error_record(&err, ERROR_NOT_FOUND, "there is no project \"%s\"", call->id);
        call_fail(call, &err);
    }
}

void projects_delete(struct call *call)
{
    if (g_str_equal(call->id, DEFAULT_PROJECT)) {
        call_fail(call, &(struct error){ERROR_INVALID,
                                        .message = "the project \"default\" cannot be deleted"});
    } else {
        entries_delete(call);
    }
}

struct storing {
    struct project *project;
    struct first_topics topics;
};

static void clear_storing(void *work)
{
    struct storing *storing = work;
    project_drop(&storing->project);
    first_topics_clear(&storing->topics);
}

static void on_topics_made(void *context, const struct error *err)
{
    struct call *call = context;
    if (err) {
        call_fail(call, err);
    } else {
        entries_store(call, project_write(((struct storing *)call->work)->project), NULL);
    }
}

static void on_body(struct call *call, json_t *document)
{
    struct services *services = call->services;
    struct storing *storing = call_start_work(call, sizeof *storing, clear_storing);
    struct error err;
    entries_fill_name(call, document);
    storing->project = project_read(document, TYPING_STRICT, &err);
    if (!storing->project ||
        !entries_take_name(call, storing->project->name, &project_name_rule, &err)) {
        call_fail_at_field(call, err);
    } else if (services->producer) {
        storing->topics = first_topics_of(services->settings->kafka.prefix, call->id);
        kafka_send(services->producer, storing->topics.messages, FIRST_TOPICS, on_topics_made,
                   call);
    } else {
        on_topics_made(call, NULL);
    }
}

void projects_store(struct call *call)
{
    call_read_json(call, PROJECT_MAX_BYTES, on_body);
}
