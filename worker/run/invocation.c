#include "worker/run/invocation.h"

#include <inttypes.h>

#include "lib/base/array.h"

static const struct variable {
    const char *name, *value;
} defaults[] = {
    {"PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"},
    {"LANG", "C.UTF-8"},
};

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

static void add_default(GPtrArray *list, const struct job *job, struct variable variable)
{
    if (!json_object_get(job->env, variable.name)) {
        g_ptr_array_add(list, g_strconcat(variable.name, "=", variable.value, NULL));
    }
}

const char *invocation_user(const struct job *job)
{
    return g_strcmp0(job->user, "root") == 0 ? "0:0" : "";
}

static GStrv environment_of(const struct job *job, int64_t attempt)
{
    GPtrArray *list = g_ptr_array_new();
    for (size_t i = 0; i < ARRAY_LENGTH(defaults); i++) {
        add_default(list, job, defaults[i]);
    }
    /* For any other user, init looks these up. */
    if (*invocation_user(job) == '\0') {
        add_default(list, job, (struct variable){"HOME", "/home/user"});
        add_default(list, job, (struct variable){"USER", "user"});
    }
    g_autofree char *number = g_strdup_printf("%" PRId64, attempt);
    add_default(list, job, (struct variable){"MAYFLY_JOB_ID", job->id});
    add_default(list, job, (struct variable){"MAYFLY_ATTEMPT", number});
    const char *name;
    json_t *value;
    json_object_foreach (job->env, name, value) {
        g_ptr_array_add(list, g_strconcat(name, "=", json_string_value(value), NULL));
    }
    return end_list(list);
}

struct invocation invocation_of(const struct job *job, int64_t attempt)
{
    return (struct invocation){arguments_of(job->command), environment_of(job, attempt)};
}

void invocation_clear(struct invocation *invocation)
{
    g_strfreev(invocation->argv);
    g_strfreev(invocation->env);
}
