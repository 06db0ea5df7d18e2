/* /v1/templates */
#include <string.h>

#include "dispatcher/api/routes.h"
#include "dispatcher/shelving.h"
#include "schemas/template.h"

static void answer(void *context, json_t *template, const struct error *err)
{
    struct call *call = context;
    if (err) {
        call_fail_at_field(call, *err);
    } else {
        call_reply(call, json_incref(template)
                             ?: json_pack("{ss sb}", "name", call->id, "deleted", true));
    }
}

void templates_show(struct call *call)
{
    bool is_step = g_str_has_prefix(call->id, STEP_PREFIX);
    const char *text = call->id + (is_step ? strlen(STEP_PREFIX) : 0);
    struct error err;
    if (text_rule_check(is_step ? &step_rule : &template_rule, text, strlen(text), &err)) {
        shelving_find(call->services, call->project, call->id, answer, call);
    } else {
        call_fail(call, &err);
    }
}

static void on_listed(void *context, json_t *documents, const char *cursor, const struct error *err)
{
    struct call *call = context;
    json_auto_t *list = g_steal_pointer(&call->answer);
    if (err) {
        call_fail(call, err);
    } else {
        json_array_extend(list, documents);
        call_reply(call, json_pack("{sO ss?}", "templates", list, "cursor", cursor));
    }
}

static void on_base(void *context, json_t *base, const struct error *err)
{
    struct call *call = context;
    if (err && err->kind != ERROR_NOT_FOUND) {
        call_fail(call, err);
        return;
    }
    json_object_del(base, "manifest");
    call->answer = json_pack("[O*]", base);
    const char *cursor = http_request_parameter(call->request, "cursor");
    catalog_list(call->services->catalog,
                 (struct catalog_name){CATALOG_TEMPLATE, call->project, cursor}, on_listed, call);
}

void templates_list(struct call *call)
{
    if (http_request_parameter(call->request, "cursor")) {
        on_base(call, NULL, NULL);
    } else {
        shelving_find(call->services, call->project, BASE_TEMPLATE, on_base, call);
    }
}

static void on_order(struct call *call, json_t *order)
{
    call->status = 201;
    shelving_make(call->services, call->project, json_incref(order), NULL, answer, call);
}

void templates_make(struct call *call)
{
    call_read_json(call, TEMPLATE_MAX_BYTES, on_order);
}

void templates_delete(struct call *call)
{
    shelving_unname(call->services, call->project, call->id, answer, call);
}
