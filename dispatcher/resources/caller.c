#include "dispatcher/resources/resources.h"

static const char *const scopes[] = {"read", "submit", "admin", "operator", NULL};

static const struct field caller_fields[] = {
    {ALWAYS("project", text), .help = "The key's project, or the one that the operator named."},
    {ALWAYS("scope", choice), .choices = scopes, .help = "What the key may do."},
    {NULLABLE("secrets", list), .item = &any_text, .help = "Those that it may use; null for all."},
    {0},
};
static const struct field caller = {SHAPE("Caller", caller_fields)};

static void caller_show(struct call *call)
{
    call_reply(call, json_pack("{ss ss sO?}", "project", call->project, "scope",
                               scope_name(call->grant.scope), "secrets", call->grant.secrets));
}

static const struct route routes[] = {
    {"GET", "/v1/caller", SCOPE_READ, caller_show, "getCaller", "Show what the key may do",
     .gives = &caller},
    {0},
};

const struct resource caller_resource = {"caller", "The key that asks.", .routes = routes};
