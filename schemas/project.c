#include "schemas/project.h"

static bool check_limits(const void *object, struct error *err)
{
    const struct project_limits *limits = object;
    if (!limits_check_within(&limits->defaults, &limits->most, err)) {
        err->kind = ERROR_INVALID;
        return error_in_field(err, "default");
    }
    return true;
}

static const struct field limits_fields[] = {
    {FIELD_AS("default", some_limits, project_limits, defaults),
     .help = "For each limit that a job leaves out."},
    {FIELD_AS("max", some_limits, project_limits, most),
     .help = "The most that a job may ask for."},
    {0},
};
static const struct table limits_table = {limits_fields, sizeof(struct project_limits),
                                          check_limits};

static const struct field quota_fields[] = {
    {FIELD(count, quotas, running), .min = 1, .max = INT32_MAX, .sparse = true,
     .help = "Most jobs that run at once. The others wait."},
    {FIELD(count, quotas, waiting), .min = 1, .max = INT32_MAX, .sparse = true,
     .help = "Most jobs that are queued or delayed. More are refused."},
    {FIELD(count, quotas, sandboxes), .min = 1, .max = INT32_MAX, .sparse = true,
     .help = "Most live sandboxes that run at once. By default, as many as jobs."},
    {0},
};
static const struct table quota_table = {quota_fields, sizeof(struct quotas), NULL};

static const struct text_rule module_rule = {200, "A-Za-z_", "A-Za-z0-9_.",
                                             .shape = "a module's name, such as PIL.Image"};
static const struct field module_item = {.type = &field_text, .rule = &module_rule};

static bool check_pool(const void *object, struct error *err)
{
    const struct warm_pool *pool = object;
    if (json_array_size(pool->preload) > 0 && (pool->live || pool->runtime == RUNTIME_E2B)) {
        error_record(err, ERROR_INVALID, "is only for jobs, and not for the runtime e2b");
        return error_in_field(err, "preload");
    }
    return true;
}

static const struct field warm_fields[] = {
    {FIELD(text, warm_pool, template), .rule = &entry_name_rule, .fallback_text = BASE_TEMPLATE,
     .help = "The sandboxes' template."},
    {FIELD(count, warm_pool, size), .fallback = 1, .min = 1, .max = 256,
     .help = "How many each worker keeps ready."},
    {FIELD(some_limits, warm_pool, limits), .help = "Those of the jobs that they are for."},
    {FIELD(flag, warm_pool, network), .help = "They are for jobs that have a network."},
    {FIELD(flag, warm_pool, live), .help = "They are for live sandboxes, and not for jobs."},
    {FIELD(choice, warm_pool, runtime), .choices = runtime_names,
     .help = "Their kind, if the project's is weaker."},
    {FIELD(list, warm_pool, preload), .item = &module_item, .max = 64, .sparse = true,
     .help = "Modules that a python3 in each imports ahead of its job."},
    {0},
};
static const struct table warm_table = {warm_fields, sizeof(struct warm_pool), check_pool};

static const struct field warm_item = {.type = &field_object, .table = &warm_table};
static const struct field bucket_item = {.type = &field_object, .table = &bucket_table};

static const struct field project_fields[] = {
    {FIELD(text, project, name), .rule = &project_name_rule, .required = true,
     .help = "Also a part of its topics' names."},
    {FIELD(object, project, limits), .table = &limits_table, .help = "Its jobs' limits."},
    {FIELD(object, project, quotas), .table = &quota_table, .help = "How many jobs it may have."},
    {FIELD(choice, project, runtime), .choices = runtime_names,
     .help = "The weakest kind of sandbox that a job may ask for."},
    {FIELD(list, project, warm), .item = &warm_item, .max = 16, .sparse = true,
     .help = "Sandboxes that are made ahead of need."},
    {FIELD(network, project, network), .title = "Network", .fallback = NETWORK_INTERNET,
     .help = "The widest network that a job may ask for."},
    {FIELD(list, project, allow_private), .item = &destination_field, .max = DESTINATIONS_MAX,
     .sparse = true,
     .help = "Internal hosts and ranges that its jobs, inputs and webhooks may reach."},
    {FIELD(list, project, buckets), .item = &bucket_item, .max = 64, .sparse = true,
     .help = "Its own storage, for inputs and deliver_to."},
    {FIELD(webhook, project, webhook), .help = "Is told of what has no webhook of its own."},
    {0},
};
const struct table project_table = {project_fields, sizeof(struct project), NULL};

struct project *project_read(json_t *document, enum typing typing, struct error *err)
{
    struct project *project = g_atomic_rc_box_new0(struct project);
    project->document = json_incref(document);
    if (!table_read(&project_table, document, typing, project, err)) {
        project_drop(&project);
    }
    return project;
}

struct project *project_hold(struct project *project)
{
    return g_atomic_rc_box_acquire(project);
}

static void clear(void *project)
{
    json_decref(((struct project *)project)->document);
}

void project_drop(struct project **project)
{
    if (*project) {
        g_atomic_rc_box_release_full(g_steal_pointer(project), clear);
    }
}

json_t *project_write(const struct project *project)
{
    return table_write(&project_table, project, json_object());
}

struct warm_pool project_warm_pool(const struct project *project, size_t index)
{
    json_t *item = json_array_get(project->warm, index);
    struct warm_pool pool = {0};
    table_read(&warm_table, item, TYPING_STRICT, &pool, &(struct error){0});
    limits_fill(&pool.limits, json_object_get(item, "limits"), &project->limits.defaults,
                &project->limits.most);
    pool.runtime = MAX(pool.runtime, project->runtime);
    return pool;
}

void project_fill_job(const struct project *project, struct job *job)
{
    limits_fill(&job->limits, json_object_get(job->document, "limits"), &project->limits.defaults,
                &project->limits.most);
    job->runtime = job_names_runtime(job) ? job->runtime : project->runtime;
}

static bool check_runtime(const struct project *project, enum runtime runtime, struct error *err)
{
    if (runtime < project->runtime) {
        error_record(err, ERROR_FORBIDDEN, "is weaker than the project's runtime, %s",
                     runtime_names[project->runtime]);
        return error_in_field(err, "runtime");
    }
    return true;
}

bool project_check_job(const struct project *project, const struct job *job, struct error *err)
{
    return check_runtime(project, job->runtime, err) &&
           (limits_check_within(&job->limits, &project->limits.most, err) ||
            error_in_field(err, "limits")) &&
           (network_check_within(&job->network, &project->network, err) ||
            error_in_field(err, "network")) &&
           buckets_check_job(project->buckets, job, NULL, err);
}
