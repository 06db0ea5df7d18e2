#include "schemas/pipeline.h"

#include <string.h>

#include "schemas/shape.h"
#include "schemas/step_order.h"
#include "schemas/url.h"

static const struct field need = {.type = &field_text, .rule = &step_name_rule};

static const struct field step_fields[] = {
    {FIELD(list, step, needs), .item = &need, .max = PIPELINE_MAX_STEPS, .sparse = true,
     .help = "The steps that must end first. Their outputs are in /job/in/STEP."},
    {FIELD(fan_out, step, for_each), .help = "Run one job for each item."},
    {FIELD(count, step, parallel), .fallback = 1000, .min = 1, .max = 10000, .sparse = true,
     .help = "Most jobs of a fan-out that are unfinished at once."},
    {FIELD(flag, step, allow_failure),
     .help = "If it fails, the steps after it still run, and the pipeline can succeed."},
    {FIELD(flag, step, always), .help = "Run even after a failure or a cancel."},
    {FIELD(flag, step, cache), .help = "Reuse the result of a job that was the same."},
    {0},
};
static const struct table step_table = {step_fields, sizeof(struct step), NULL};

static bool mapping_read(const struct field *field, json_t *value, enum typing typing, void *slot,
                         struct error *err)
{
    (void)field, (void)typing;
    *(json_t **)slot = value;
    return json_is_object(value) || field_mismatch(value, "a mapping", err);
}

static json_t *mapping_write(const struct field *field, const void *slot)
{
    (void)field, (void)slot;
    return NULL;
}

/* A step's schema, or a mapping of names to such. */
static json_t *mapping_describe(const struct field *field)
{
    json_t *schema = table_describe(&job_table);
    json_auto_t *own = table_describe(&step_table);
    json_t *properties = json_object_get(schema, "properties");
    json_object_update(properties, json_object_get(own, "properties"));
    json_object_del(properties, "id");
    json_object_set_new(schema, "title", json_string("Step"));
    json_t *needs = json_object_get(properties, "needs");
    json_object_set_new(needs, "type", json_pack("[ss]", "array", "string"));
    if (!field->rule) {
        return schema;
    }
    return json_pack("{ss so so si si}", "type", "object", "propertyNames",
                     text_rule_describe(field->rule), "additionalProperties", schema,
                     "minProperties", 1, "maxProperties", PIPELINE_MAX_STEPS);
}

/* Steps are read apart, once the defaults are known. */
static const struct field_type field_mapping = {mapping_read, mapping_write, mapping_describe,
                                                NULL};

static const struct field pipeline_fields[] = {
    {FIELD(text, pipeline, id), .rule = &job_id_rule,
     .help = "As a job's, and never the same as one. Made up if left out."},
    {FIELD(map, pipeline, params), .rule = &variable_rule, .item = &argument_field, .max = 4096,
     .help = "Variables of every step."},
    {FIELD(mapping, pipeline, defaults), .help = "Fields of every step that does not set them."},
    {FIELD_AS("steps", mapping, pipeline, step_documents), .rule = &step_name_rule,
     .required = true, .help = "By name: a job's fields, and a step's."},
    {FIELD(map, pipeline, labels), .rule = &label_key_rule, .item = &label_field, .max = 64,
     .help = "Text to find it and its jobs by."},
    {FIELD(url, pipeline, webhook),
     .help = "Where to POST how it ended, in place of the project's webhook."},
    {0},
};
static const struct table pipeline_table = {pipeline_fields, sizeof(struct pipeline), NULL};

const struct field pipeline_shape = {SHAPE_OF("Pipeline", pipeline_table)};

bool document_is_pipeline(const json_t *document)
{
    return json_object_get(document, "steps") != NULL;
}

/* These mappings are merged by key. Any other field replaces the one beneath it. */
static void lay_over(json_t *fields, json_t *upper)
{
    static const char *const merged[] = {"env", "inputs", "labels", "limits", NULL};
    const char *name;
    json_t *value;
    json_object_foreach (upper, name, value) {
        json_t *lower = json_object_get(fields, name);
        if (json_is_object(lower) && json_is_object(value) && g_strv_contains(merged, name)) {
            json_object_update(lower, value);
        } else {
            json_object_set_new(fields, name, json_copy(value));
        }
    }
}

/* Moves the step's own fields to its document. Fails on one that is neither its nor a job's. */
static bool split_fields(json_t *fields, struct step *step, struct error *err)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_null_terminated(32, NULL, true);
    step->document = json_object();
    for (const struct field *field = step_fields; field->name; field++) {
        g_ptr_array_add(names, (char *)field->name);
        json_object_set(step->document, field->name, json_object_get(fields, field->name));
        json_object_del(fields, field->name);
    }
    for (const struct field *field = job_table.fields; field->name; field++) {
        if (!g_str_equal(field->name, "id")) {
            g_ptr_array_add(names, (char *)field->name);
        }
    }
    for (void *at = json_object_iter(fields); at; at = json_object_iter_next(fields, at)) {
        const char *name = json_object_iter_key(at);
        if (!g_strv_contains((const char *const *)names->pdata, name)) {
            field_suggest("unknown field", name, (const char *const *)names->pdata, err);
            return error_in_field(err, "%s", name);
        }
    }
    /* One step may stand without its list. */
    json_t *needs = json_object_get(step->document, "needs");
    return !json_is_string(needs) ||
           json_object_set_new(step->document, "needs", json_pack("[O]", needs)) == 0;
}

static bool check_cache(const struct step *step, struct error *err)
{
    if (step->cache && !job_is_repeatable(step->job)) {
        error_record(
            err, ERROR_INVALID,
            "cannot go with deliver_to, save_layer or an input by url, which it cannot compare");
        return error_in_field(err, "cache");
    }
    return true;
}

static bool read_step(const struct pipeline *pipeline, json_t *own, enum typing typing,
                      struct step *step, struct error *err)
{
    if (!text_rule_check(&step_name_rule, step->name, strlen(step->name), err) ||
        !(json_is_object(own) ||
          field_mismatch(own, "a mapping of fields, such as {command: ls}", err))) {
        return false;
    }
    json_auto_t *fields = json_object();
    json_auto_t *shared =
        json_pack("{sO* sO*}", "env", pipeline->params, "labels", pipeline->labels);
    lay_over(fields, pipeline->defaults);
    lay_over(fields, shared);
    lay_over(fields, own);
    return split_fields(fields, step, err) &&
           table_read(&step_table, step->document, typing, step, err) &&
           (step->job = job_read(fields, typing, err)) && check_cache(step, err);
}

/* Whether a document has the field at a path such as "limits.memory" or "secrets[2]". */
static bool has_field(const json_t *document, const char *path)
{
    g_autofree char *first = g_strndup(path, strcspn(path, ".["));
    const json_t *value = json_object_get(document, first);
    const char *rest = path + strlen(first);
    if (!json_is_object(value) || *rest != '.') {
        return value != NULL;
    }
    /* The key of an input may hold dots itself. */
    for (void *at = json_object_iter((json_t *)value); at;
         at = json_object_iter_next((json_t *)value, at)) {
        if (g_str_has_prefix(rest + 1, json_object_iter_key(at))) {
            return true;
        }
    }
    return false;
}

static bool read_steps(struct pipeline *pipeline, enum typing typing, struct error *err)
{
    size_t count = json_object_size(pipeline->step_documents);
    if (count == 0 || count > PIPELINE_MAX_STEPS) {
        error_record(err, count ? ERROR_TOO_LARGE : ERROR_INVALID,
                     "has %zu steps, and needs from 1 to %d", count, PIPELINE_MAX_STEPS);
        return error_in_field(err, "steps");
    }
    pipeline->steps = g_new0(struct step, count);
    const char *name;
    json_t *own;
    json_object_foreach (pipeline->step_documents, name, own) {
        struct step *step = &pipeline->steps[pipeline->step_count++];
        step->name = name;
        if (!read_step(pipeline, own, typing, step, err)) {
            bool is_default =
                has_field(pipeline->defaults, err->field) && !has_field(own, err->field);
            return is_default ? error_in_field(err, "defaults")
                              : error_in_field(err, "steps.%s", name);
        }
    }
    return steps_put_in_order(pipeline, err);
}

/* Each step gets a copy of these, which must not make a small document a huge one. */
static bool check_shared_size(const struct pipeline *pipeline, struct error *err)
{
    json_auto_t *shared =
        json_pack("[O?O?O?]", pipeline->defaults, pipeline->params, pipeline->labels);
    size_t bytes = json_dumpb(shared, NULL, 0, JSON_COMPACT);
    return bytes * json_object_size(pipeline->step_documents) <= 2 * JOB_MAX_BYTES ||
           error_set(err, ERROR_TOO_LARGE,
                     "defaults and params count once for each step, and come to more than %s; "
                     "upload inputs as blobs",
                     units_format_size(JOB_MAX_BYTES).text);
}

struct pipeline *pipeline_read(json_t *document, enum typing typing, struct error *err)
{
    struct pipeline *pipeline = g_new0(struct pipeline, 1);
    pipeline->document = json_incref(document);
    if (!table_read(&pipeline_table, document, typing, pipeline, err) ||
        !check_shared_size(pipeline, err) || !read_steps(pipeline, typing, err)) {
        pipeline_drop(&pipeline);
    }
    return pipeline;
}

void pipeline_drop(struct pipeline **pipeline)
{
    g_autofree struct pipeline *it = g_steal_pointer(pipeline);
    if (!it) {
        return;
    }
    for (size_t i = 0; i < it->step_count; i++) {
        json_decref(it->steps[i].document);
        job_free(it->steps[i].job);
    }
    g_free(it->steps);
    json_decref(it->document);
}

static json_t *write_with(const struct pipeline *pipeline,
                          json_t *(*write_job)(const struct job *job))
{
    json_t *steps = json_object();
    for (const struct step *step = pipeline->steps; step < pipeline->steps + pipeline->step_count;
         step++) {
        json_object_set_new(steps, step->name,
                            table_write(&step_table, step, write_job(step->job)));
    }
    json_t *document = table_write(&pipeline_table, pipeline, json_pack("{so}", "steps", steps));
    json_object_del(document, "params");
    return document;
}

json_t *pipeline_write(const struct pipeline *pipeline)
{
    return write_with(pipeline, job_write);
}

json_t *pipeline_write_given(const struct pipeline *pipeline)
{
    return write_with(pipeline, job_write_given);
}

struct step *pipeline_find(const struct pipeline *pipeline, const char *name)
{
    for (size_t i = 0; i < pipeline->step_count; i++) {
        if (g_str_equal(pipeline->steps[i].name, name)) {
            return &pipeline->steps[i];
        }
    }
    return NULL;
}

json_t *step_needs(const struct step *step)
{
    json_auto_t *set = json_object();
    for (size_t i = 0; i < json_array_size(step->needs); i++) {
        json_object_set_new(set, json_string_value(json_array_get(step->needs, i)), json_true());
    }
    if (fan_out_source(&step->for_each)) {
        json_object_set_new(set, fan_out_source(&step->for_each), json_true());
    }
    json_t *names = json_array();
    for (void *at = json_object_iter(set); at; at = json_object_iter_next(set, at)) {
        json_array_append_new(names, json_string(json_object_iter_key(at)));
    }
    return names;
}
