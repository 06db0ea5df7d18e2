#include "dispatcher/e2b/builder.h"

#include <string.h>

#include "dispatcher/e2b/journal.h"
#include "dispatcher/e2b/template_names.h"
#include "dispatcher/e2b/uploads.h"
#include "dispatcher/follower.h"
#include "dispatcher/live/lifecycle.h"
#include "dispatcher/shelving.h"
#include "lib/base/cleanup.h"
#include "lib/base/id.h"
#include "schemas/build_plan.h"

#define LAST_WORDS_BYTES 300

struct builder {
    struct services *services;
    struct project *project;
    char *id;
    struct recipe *recipe;
    json_t *wish;
    struct journal *journal;

    struct dockerfile *dockerfile;
    struct build_plan *plan;
    struct build_step step;
    size_t number; /* of the recipe's present step: 0 before the first, and one more after all */
    struct digest_hex key, files;
    struct error err;

    json_t *template; /* so far */
    struct manifest *manifest;
    size_t tags_given;
};

static const char *text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

/* Ends the build, as failed unless `failure` is NULL. */
static void finish(struct builder *builder, const struct error *failure)
{
    struct error err = failure ? *failure : (struct error){0};
    document_name_field(&err);
    g_autofree char *step = builder->number == 0 ? g_strdup("base")
                            : builder->number > builder->recipe->steps->len
                                ? g_strdup("finalize")
                                : g_strdup_printf("%zu", builder->number);
    journal_close(builder->journal, step, failure ? &err : NULL);
    build_step_clear(&builder->step);
    build_plan_drop(&builder->plan);
    dockerfile_drop(&builder->dockerfile);
    recipe_drop(&builder->recipe);
    manifest_drop(&builder->manifest);
    project_drop(&builder->project);
    json_decref(builder->template);
    json_decref(builder->wish);
    g_free(builder->id);
    g_free(builder);
}

/* Goes on from `template`. False if the build has ended instead. */
static bool advance(struct builder *builder, json_t *template, const struct error *err)
{
    static const struct error stopped = {ERROR_UNAVAILABLE,
                                         .message = "its dispatcher has stopped"};
    if (err || builder->services->is_stopping || journal_is_lost(builder->journal)) {
        finish(builder, err ?: &stopped);
        return false;
    }
    json_decref(builder->template);
    manifest_drop(&builder->manifest);
    builder->template = json_incref(template);
    builder->manifest = manifest_read(json_object_get(template, "manifest"), &builder->err);
    return true;
}

/* Consumes `order`, which is carried out on the template so far. */
static void make(struct builder *builder, json_t *order, json_t *notes, shelving_done *done)
{
    json_object_set(order, "from", json_object_get(builder->template, "id"));
    shelving_make(builder->services, builder->project->name, order, notes, done, builder);
}

/* As wide as the project allows, since E2B's builds have the Internet. */
static json_t *network_of(const struct builder *builder)
{
    json_auto_t *project = project_write(builder->project);
    return json_incref(json_object_get(project, "network"));
}

/* After the steps. */

static void give_next_tag(void *context, json_t *template, const struct error *err)
{
    struct builder *builder = context;
    if (!advance(builder, template, err)) {
        return;
    }
    const json_t *tag =
        json_array_get(json_object_get(builder->wish, "tags"), builder->tags_given++);
    if (!tag) {
        journal_say(builder->journal, "built %s", text_at(builder->template, "id"));
        finish(builder, NULL);
        return;
    }
    g_autofree char *name = tagged_entry(text_at(builder->wish, "name"), json_string_value(tag));
    make(builder, json_pack("{ss}", "name", name),
         json_pack("{ss sO}", "build", builder->id, "limits",
                   json_object_get(builder->wish, "limits")),
         give_next_tag);
}

/* One that is not killed ends with its lifetime. */
static void on_trial_killed(void *context, const struct live_record *record,
                            const struct error *err)
{
    (void)record;
    (void)err;
    json_auto_t *template = json_incref(((struct builder *)context)->template);
    give_next_tag(context, template, NULL);
}

static void on_trial(void *context, const struct live_record *record, const struct error *err)
{
    struct builder *builder = context;
    if (err) {
        finish(builder, err);
    } else {
        live_kill((struct live_name){builder->services, builder->project->name, record->id},
                  on_trial_killed, builder);
    }
}

/* A template that cannot start fails its build, and not each of its sandboxes. */
static void try_out(void *context, json_t *template, const struct error *err)
{
    struct builder *builder = context;
    if (!advance(builder, template, err)) {
        return;
    }
    if (!builder->manifest->start && !builder->manifest->ready) {
        give_next_tag(builder, template, NULL);
        return;
    }
    journal_say(builder->journal, "starting a sandbox, and waiting until it is ready");
    json_auto_t *document =
        json_pack("{sO so so s{ss}}", "template", json_object_get(template, "id"), "limits",
                  json_deep_copy(json_object_get(builder->wish, "limits")), "network",
                  network_of(builder), "labels", "build", builder->id);
    CLEANUP(live_order_drop)
    struct live_order *order =
        live_order_read(document, TYPING_STRICT, builder->project, &builder->err);
    if (order) {
        live_create(builder->services, builder->project->name, order, on_trial, builder);
    } else {
        finish(builder, &builder->err);
    }
}

/* One step. */

static shelving_done next_step;

static void keep_step(struct builder *builder)
{
    json_object_set_new(builder->step.order, "step", json_string(builder->key.text));
    make(builder, json_incref(builder->step.order), NULL, next_step);
}

static void on_output(void *context, const char *data, size_t size)
{
    journal_quote(((struct builder *)context)->journal, data, size);
}

static void on_result(void *context, const struct result *result, const struct error *err)
{
    struct builder *builder = context;
    if (result && result->outcome.layer) {
        json_object_set_new(builder->step.order, "layers", json_pack("[s]", result->outcome.layer));
        keep_step(builder);
        return;
    }
    if (result) {
        struct tail tail = result->tails[LOG_STDOUT];
        size_t size = MIN(tail.size, LAST_WORDS_BYTES);
        g_autofree char *words = g_utf8_make_valid(tail.data + tail.size - size, (gssize)size);
        error_record(&builder->err, ERROR_INVALID, "job %s %s: %s%s%s", result->summary.id,
                     job_state_names[result->summary.state], result->outcome.message ?: "",
                     size > 0 ? "\n" : "", g_strchomp(words));
    }
    finish(builder, err ?: &builder->err);
}

/* Those of `mayfly template build`, within the project's, unless its sandboxes are to have more. */
static json_t *limits_of_step(const struct builder *builder)
{
    struct limits wished = {0};
    table_read(&limit_table, json_object_get(builder->wish, "limits"), TYPING_STRICT, &wished,
               &(struct error){0});
    struct limits usual = {wished.cpu_millis, MAX(wished.memory_bytes, GIB),
                           MAX(wished.disk_bytes, 4 * GIB), .timeout_ms = HOUR_MS};
    struct limits limits;
    limits_fill(&limits, NULL, &usual, &builder->project->limits.most);
    return table_write(&limit_table, &limits, json_object());
}

static void run_job(struct builder *builder)
{
    static const struct follower_hooks hooks = {on_output, on_result};
    json_t *job = builder->step.job;
    json_object_update_new(job, json_pack("{ss+ sO so ss s{ss}}", "id", "build-", id_new().text,
                                          "template", json_object_get(builder->template, "id"),
                                          "limits", limits_of_step(builder), "expires", "1h",
                                          "labels", "build", builder->id));
    if (!follower_start(builder->services, builder->project, job, &hooks, builder, &builder->err)) {
        finish(builder, &builder->err);
    }
}

static void on_cached(void *context, json_t *template, const struct error *err)
{
    struct builder *builder = context;
    if (err && err->kind == ERROR_NOT_FOUND) {
        run_job(builder);
    } else if (advance(builder, template, err)) {
        if (builder->number > 0) {
            journal_say(builder->journal, "cached");
        }
        keep_step(builder);
    }
}

static void add_layer(struct builder *builder)
{
    if (builder->step.may_use_network && builder->project->network.mode != NETWORK_NONE) {
        json_object_set_new(builder->step.job, "network", network_of(builder));
    }
    builder->key = build_step_key(&builder->step, text_at(builder->template, "id"));
    g_autofree char *id = g_strconcat(STEP_PREFIX, builder->key.text, NULL);
    if (recipe_forces(builder->recipe, builder->number)) {
        run_job(builder);
    } else {
        shelving_find(builder->services, builder->project->name, id, on_cached, builder);
    }
}

static void find_files(void *context)
{
    struct builder *builder = context;
    const char *hash =
        g_array_index(builder->recipe->steps, struct recipe_step, builder->number - 1).files_hash;
    if (!uploads_find(builder->services, builder->project->name, hash, &builder->files,
                      &builder->err)) {
        builder->files = (struct digest_hex){0};
    }
}

static void on_files(void *context)
{
    struct builder *builder = context;
    g_autofree char *blob = g_strconcat(DIGEST_PREFIX, builder->files.text, NULL);
    struct build_files files = {blob, 1, .member = builder->step.sources[0]};
    if (*builder->files.text && build_step_give_files(&builder->step, files, &builder->err)) {
        add_layer(builder);
    } else {
        finish(builder, &builder->err);
    }
}

static void announce(struct builder *builder, size_t number)
{
    guint count = builder->recipe->steps->len;
    if (number != builder->number && number <= count) {
        g_autofree char *step = recipe_describe_step(builder->recipe, number);
        journal_say(builder->journal, "step %zu/%u: %s", number, count, step);
    }
    builder->number = number;
}

static void next_step(void *context, json_t *template, const struct error *err)
{
    struct builder *builder = context;
    if (!advance(builder, template, err)) {
        return;
    }
    if (!builder->plan) {
        builder->dockerfile = recipe_translate(builder->recipe, builder->manifest);
        builder->plan = build_plan_new(builder->dockerfile, NULL);
    }
    struct build_step *step = &builder->step;
    bool is_planned = build_plan_next(builder->plan, builder->manifest, step, &builder->err);
    announce(builder,
             step->instruction ? step->instruction->line : builder->recipe->steps->len + 1);
    if (!is_planned) {
        struct error at_step; /* without "line N: " */
        error_record(&at_step, builder->err.kind, "%s", strchr(builder->err.message, ':') + 2);
        finish(builder, &at_step);
    } else if (!step->instruction) {
        make(builder, recipe_commands(builder->recipe), NULL, try_out);
    } else if (step->sources) {
        pool_run(builder->services->pool, find_files, on_files, builder);
    } else if (step->job) {
        add_layer(builder);
    } else {
        make(builder, json_incref(step->order), NULL, next_step);
    }
}

/* The fleet contacts no registry: a tenant would choose its address, and have its bytes parsed. */
static void on_origin(void *context, json_t *template, const struct error *err)
{
    struct builder *builder = context;
    g_autofree char *origin = recipe_origin(builder->recipe);
    /* A key that is no admin's can give a snapshot any free name, that of an image too. */
    bool is_missing = err ? err->kind == ERROR_NOT_FOUND : text_at(template, "sandbox") != NULL;
    if (is_missing && builder->recipe->image) {
        error_record(&builder->err, ERROR_NOT_FOUND,
                     "the fleet pulls no images, so first run: mayfly template import %s "
                     "docker://%s",
                     origin, builder->recipe->image);
        err = &builder->err;
    }
    journal_say(builder->journal, "starting from %s", origin);
    next_step(builder, template, err);
}

void builder_start(struct services *services, struct project *project, const char *id,
                   struct recipe *recipe, json_t *wish)
{
    struct builder *builder = g_new(struct builder, 1);
    *builder = (struct builder){
        services, project_hold(project), g_strdup(id),
        recipe,   json_incref(wish),     .journal = journal_new(services, project->name, id)};
    g_autofree char *origin = recipe_origin(recipe);
    shelving_find(services, project->name, origin, on_origin, builder);
}
