#include "cli/pipeline_logs.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "cli/member.h"

#include "lib/base/cleanup.h"
#include "schemas/names.h"

/* The server holds an answer for a pipeline's end, but not for a job's release. */
#define LOOK_MS 200

struct walk {
    struct api *api;
    struct subject *pipeline;
    struct relay relay;
    bool is_of_all_steps;
};

static const json_t *step_of(const struct walk *walk, const char *name)
{
    return json_object_get(json_object_get(walk->pipeline->reply.json, "steps"), name);
}

/* Sets *exists, and copies the job's logs if it does. */
static bool relay_item(const struct walk *walk, const json_t *step, int64_t index, bool *exists,
                       struct error *err)
{
    bool fans_out = json_is_true(json_object_get(step, "fan_out"));
    const char *batch = member_text(step, "batch");
    g_autofree char *id =
        fans_out ? g_strdup_printf("%s" PART_MARK "%" PRId64, batch, index) : g_strdup(batch);
    CLEANUP(subject_clear) struct subject job = {.id = id};
    *exists = subject_refresh(walk->api, &job, 0, err);
    if (!*exists) {
        return err->kind == ERROR_NOT_FOUND;
    }
    bool may_run = walk->relay.follow && !state_is_final(job.reply.json);
    if (!may_run && member_number(job.reply.json, "attempt") < MAX(walk->relay.attempt, 1)) {
        return true;
    }
    if (!walk->relay.as_json && (fans_out || walk->is_of_all_steps)) {
        g_autofree char *heading =
            g_strdelimit(g_strdup(id + strlen(walk->pipeline->id)), PART_MARK, '/');
        fprintf(stderr, "==> %s <==\n", heading + 1);
    }
    return relay_logs(walk->api, &job, walk->relay, err);
}

static bool refresh(const struct walk *walk, bool lists_jobs, int64_t wait_ms, struct error *err)
{
    walk->pipeline->lists_jobs = lists_jobs;
    return subject_refresh(walk->api, walk->pipeline, wait_ms, err);
}

static bool relay_step(const struct walk *walk, const char *name, struct error *err)
{
    int64_t index = 0;
    /* While the step goes on, each of its jobs is waited for in turn. */
    while (walk->relay.follow && !state_is_final(step_of(walk, name))) {
        const json_t *step = step_of(walk, name);
        bool exists = false;
        if ((index < member_number(step, "total") &&
             !relay_item(walk, step, index, &exists, err)) ||
            (!exists && !refresh(walk, false, LOOK_MS, err))) {
            return false;
        }
        index += exists;
    }
    if (!walk->pipeline->lists_jobs && !refresh(walk, true, 0, err)) {
        return false;
    }
    const json_t *step = step_of(walk, name);
    for (; (size_t)index < json_array_size(json_object_get(step, "jobs")); index++) {
        if (!relay_item(walk, step, index, &(bool){false}, err)) {
            return false;
        }
    }
    return true;
}

bool pipeline_relay_logs(struct api *api, struct subject *pipeline, const char *step,
                         struct relay relay, struct error *err)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    const char *name;
    const json_t *described;
    json_object_foreach (json_object_get(pipeline->reply.json, "steps"), name, described) {
        g_strv_builder_add(builder, name);
    }
    g_auto(GStrv) names = g_strv_builder_end(builder);
    if (step && !g_strv_contains((const char *const *)names, step)) {
        field_suggest("the pipeline has no such step", step, (const char *const *)names, err);
        return error_wrap(err, "%s", step);
    }
    struct walk walk = {api, pipeline, relay, !step};
    for (char **each = names; *each; each++) {
        if ((!step || g_str_equal(step, *each)) && !relay_step(&walk, *each, err)) {
            return false;
        }
    }
    return true;
}
