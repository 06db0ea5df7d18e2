#include "worker/run/invocation.h"

#include <inttypes.h>

#include "lib/wire/message.h"

static GStrv end_list(GPtrArray *list)
{
    g_ptr_array_add(list, NULL);
    return (GStrv)g_ptr_array_free(list, false);
}

static GStrv arguments_of(const json_t *command)
{
    if (json_is_string(command)) {
        return g_strdupv((char *[]){"/bin/sh", "-c", (char *)json_string_value(command), NULL});
    }
    GPtrArray *list = g_ptr_array_new();
    for (size_t i = 0; i < json_array_size(command); i++) {
        g_ptr_array_add(list, g_strdup(json_string_value(json_array_get(command, i))));
    }
    return end_list(list);
}

const char *invocation_user(const struct job *job, const struct manifest *template)
{
    if (g_strcmp0(job->user, "root") == 0) {
        return "0:0";
    }
    if (g_str_equal(job->template, BASE_TEMPLATE)) {
        return "";
    }
    return job->user || !template->user ? "1000:1000" : template->user;
}

const char *invocation_account(const struct job *job, const struct manifest *template)
{
    const char *user = invocation_user(job, template);
    return *user ? user : G_STRINGIFY(SANDBOX_USER_ID);
}

json_t *invocation_variables(const struct manifest *template)
{
    json_t *variables = json_pack("{ss ss}", "PATH", USUAL_PATH, "LANG", "C.UTF-8");
    json_object_update(variables, template->env);
    return variables;
}

struct invocation invocation_make(const json_t *command, json_t *variables)
{
    GPtrArray *list = g_ptr_array_new();
    const char *name;
    json_t *value;
    json_object_foreach (variables, name, value) {
        g_ptr_array_add(list, g_strconcat(name, "=", json_string_value(value), NULL));
    }
    return (struct invocation){arguments_of(command), end_list(list)};
}

/* Those that do not depend on which job it is. */
static json_t *common_variables(const struct job *job, const struct manifest *template)
{
    json_t *all = invocation_variables(template);
    /* For any other user, init looks these up. */
    if (*invocation_user(job, template) == '\0') {
        json_object_update_missing_new(all,
                                       json_pack("{ss ss}", "HOME", "/home/user", "USER", "user"));
    }
    json_object_set_new(all, "MAYFLY_PROGRESS", json_string(PROGRESS_PATH));
    return all;
}

struct invocation invocation_ahead_of(const struct job *job, const struct manifest *template)
{
    json_auto_t *all = common_variables(job, template);
    return invocation_make(job->command, all);
}

struct invocation invocation_of(const struct job *job, const struct manifest *template,
                                int64_t attempt, const struct trace_parts *trace)
{
    json_auto_t *all = common_variables(job, template);
    json_object_set_new(all, "MAYFLY_JOB_ID", json_string(job->id));
    json_object_set_new(all, "MAYFLY_ATTEMPT", json_sprintf("%" PRId64, attempt));
    if (*trace->parent) {
        json_object_set_new(all, "TRACEPARENT", json_string(trace->parent));
    }
    if (*trace->state) {
        json_object_set_new(all, "TRACESTATE", json_string(trace->state));
    }
    json_object_update(all, job->env);
    return invocation_make(job->command, all);
}

void invocation_clear(struct invocation *invocation)
{
    g_strfreev(invocation->argv);
    g_strfreev(invocation->env);
}
