#include "schemas/event.h"

#include "lib/base/clock.h"

static const struct field origin_fields[] = {
    {FIELD(text, origin, topic), .required = true, .help = "The message's topic."},
    {FIELD(count, origin, partition), .required = true, .help = "Its partition."},
    {FIELD(count, origin, offset), .required = true, .help = "Its offset."},
    {0},
};
static const struct table origin_table = {origin_fields, sizeof(struct origin), NULL};

static const struct field rejection_fields[] = {
    {FIELD(text, rejection, id), .nullable = true, .help = "The id that the message named."},
    {FIELD(text, rejection, message), .required = true, .help = "Why it was rejected."},
    {FIELD(object, rejection, origin), .table = &origin_table, .required = true,
     .help = "Where it stands in Kafka."},
    {FIELD(text, rejection, traceparent), .help = "The message's, if it had one."},
    {FIELD(text, rejection, tracestate), .help = "What came with that."},
    {0},
};
static const struct table rejection_table = {rejection_fields, sizeof(struct rejection), NULL};

static json_t *finished_fields(void)
{
    return json_pack("{ss}", "type", "finished");
}

static json_t *pipeline_fields(void)
{
    return json_pack("{ss}", "type", "pipeline");
}

/* With a result's state and reason, so that a reader who only looks at those is not misled. */
static json_t *rejected_fields(void)
{
    return json_pack("{ss ss ss}", "type", "rejected", "state", job_state_names[JOB_FAILED],
                     "reason", reason_names[REASON_INVALID]);
}

GString *event_format_result(const struct result *result, const json_t *first)
{
    GString *text = result_format(result, json_deep_copy(first));
    if (text->len <= EVENT_MAX_BYTES) {
        return text;
    }
    g_string_free(text, true);
    struct result brief = *result;
    brief.outcome.outputs = NULL;
    json_t *marked = json_deep_copy(first) ?: json_object();
    json_object_set_new(marked, "outputs_omitted", json_true());
    return result_format(&brief, marked);
}

GString *event_format_finished(const struct result *result)
{
    json_auto_t *first = finished_fields();
    return event_format_result(result, first);
}

GString *event_format_pipeline(json_t *pipeline)
{
    json_auto_t *event = pipeline_fields();
    json_object_update_new(event, pipeline);
    g_autofree char *text = json_dumps(event, JSON_COMPACT);
    return g_string_new(text);
}

GString *event_format_envelope(const char *project, const char *type, int64_t at_ms,
                               const char *data)
{
    json_auto_t *head = json_pack("{ss ss ss}", "type", type, "timestamp", clock_format(at_ms).text,
                                  "project", project);
    g_autofree char *fields = json_dumps(head, JSON_COMPACT | JSON_EMBED);
    GString *text = g_string_new(NULL);
    g_string_printf(text, "{%s,\"data\":%s}", fields, data);
    return text;
}

GString *event_format_rejected(const struct rejection *rejection)
{
    json_auto_t *event = table_write(&rejection_table, rejection, rejected_fields());
    g_autofree char *text = json_dumps(event, JSON_COMPACT);
    return g_string_new(text);
}

/* Consumes `constants`. */
static json_t *with_constants(json_t *schema, json_t *constants)
{
    const char *name;
    json_t *value;
    json_object_foreach (constants, name, value) {
        json_object_set_new(json_object_get(schema, "properties"), name,
                            json_pack("{sO}", "const", value));
        json_array_append_new(json_object_get(schema, "required"), json_string(name));
    }
    json_decref(constants);
    json_object_del(schema, "additionalProperties");
    return schema;
}

json_t *event_describe(void)
{
    json_t *finished = with_constants(field_describe(&result_shape), finished_fields());
    json_object_set_new(json_object_get(finished, "properties"), "outputs_omitted",
                        json_pack("{ss sb}", "description",
                                  "The list of outputs was too long for an event: ask the API.",
                                  "const", true));
    json_t *pipeline = json_pack("{ss ss s{} s[sss]}", "description",
                                 "A pipeline that has ended, as the API shows it.", "type",
                                 "object", "properties", "required", "id", "state", "steps");
    return json_pack("{s[ooo]}", "oneOf", finished, with_constants(pipeline, pipeline_fields()),
                     with_constants(table_describe(&rejection_table), rejected_fields()));
}
