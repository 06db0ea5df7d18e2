#include "schemas/result.h"

#include <string.h>

#include "schemas/progress.h"
#include "schemas/shape.h"

const char *const job_state_names[] = {"queued", "running",   "succeeded",
                                       "failed", "cancelled", NULL};
const char *const log_stream_names[] = {"stdout", "stderr", NULL};

static const struct text_rule label_name = {.longest = 1024};

static const struct field summary_fields[] = {
    {FIELD(text, summary, id), .required = true, .help = "The job's id."},
    {FIELD(choice, summary, state), JOB_STATE, .required = true,
     .help = "The last three are final."},
    {FIELD(choice, summary, reason), FAILURE_REASON, .nullable = true, .required = true,
     .help = "Why it failed."},
    {FIELD(count, summary, exit_code), .nullable = true,
     .help = "The command's exit status, if it exited."},
    {FIELD(count, summary, attempt), .help = "How many times it has been started."},
    {FIELD(text, summary, queue), .required = true, .help = "Its queue."},
    {FIELD(map, summary, labels), .rule = &label_name, .item = &any_text, .max = 64,
     .required = true, .help = "Its labels."},
    {FIELD_AS("created_at", time, summary, created_ms), .required = true,
     .help = "When it was accepted."},
    {FIELD_AS("started_at", time, summary, started_ms), .nullable = true,
     .help = "When a worker last claimed it."},
    {FIELD_AS("finished_at", time, summary, finished_ms), .nullable = true,
     .help = "When it became final."},
    {FIELD_AS("due_at", time, summary, due_ms), .nullable = true,
     .help = "When it may start, while it is delayed."},
    {FIELD(progress, summary, progress), .nullable = true,
     .help = "What it last said of how far it has come, while it runs."},
    {FIELD(text, summary, traceparent), .help = "Its submitter's, if that sent one."},
    {FIELD(text, summary, tracestate), .help = "What came with that."},
    {0},
};
const struct table summary_table = {summary_fields, sizeof(struct summary), NULL};

static const struct field extent_fields[] = {
    {FIELD(count, log_extent, size), .help = "Bytes kept."},
    {FIELD(flag, log_extent, cut), .required = true,
     .help = "The middle was left out, as the log passed limits.logs."},
    {0},
};
static const struct table extent_table = {extent_fields, sizeof(struct log_extent), NULL};

static const struct field log_fields[] = {
    {FIELD_AS("stdout", object, logs, streams[LOG_STDOUT]), .table = &extent_table,
     .help = "Standard output."},
    {FIELD_AS("stderr", object, logs, streams[LOG_STDERR]), .table = &extent_table,
     .help = "Standard error."},
    {0},
};
static const struct table log_table = {log_fields, sizeof(struct logs), NULL};

static const struct field usage_fields[] = {
    {FIELD(count, usage, wall_ms), .help = "How long the command ran."},
    {FIELD(count, usage, cpu_ms), .help = "Processor time."},
    {FIELD(count, usage, peak_memory_bytes), .help = "Most memory in use, file cache included."},
    {0},
};
static const struct table usage_table = {usage_fields, sizeof(struct usage), NULL};

static const struct field output_fields[] = {
    {FIELD(text, output, path), .required = true, .help = "Below /job/out."},
    {FIELD(count, output, size), .required = true, .help = "In bytes."},
    {FIELD(text, output, sha256), .required = true, .help = "In hex."},
    {FIELD(flag, output, executable), .help = "Present if the file could be run."},
    {0},
};
const struct table output_table = {output_fields, sizeof(struct output), NULL};

/* The first two are only stored: clients see them as text. */
static const struct field lane_fields[] = {
    {FIELD_AS("stdout", text, lane_result, tails[LOG_STDOUT])},
    {FIELD_AS("stderr", text, lane_result, tails[LOG_STDERR])},
    {FIELD(choice, lane_result, state), JOB_STATE, .required = true,
     .help = "One of the final states."},
    {FIELD(choice, lane_result, reason), FAILURE_REASON, .nullable = true,
     .help = "Why it failed."},
    {FIELD(count, lane_result, exit_code), .nullable = true, .help = "If its command exited."},
    {FIELD(count, lane_result, signal), .nullable = true, .help = "If a signal ended it."},
    {FIELD(text, lane_result, message), .nullable = true, .help = "What went wrong, in words."},
    {FIELD(count, lane_result, wall_ms), .help = "How long it ran."},
    {FIELD(object, lane_result, logs), .table = &log_table, .help = "What the logs route holds."},
    {0},
};
static const struct table stored_lane_table = {lane_fields, sizeof(struct lane_result), NULL};
static const struct table shown_lane_table = {lane_fields + LOG_STREAMS, sizeof(struct lane_result),
                                              NULL};

static const struct field lane_item = {.type = &field_object, .table = &stored_lane_table};
static const struct field output_item = {SHAPE_OF("Output", output_table)};
static const struct field offset_item = {.type = &field_count};

/* The first four are only stored: clients see the rest. */
#define STORED_ONLY 4
static const struct field outcome_fields[] = {
    {FIELD(text, outcome, value)},
    {FIELD(text, outcome, outline)},
    {FIELD(list, outcome, offsets), .item = &offset_item, .max = OUTPUTS_MAX_FILES},
    {FIELD(map, outcome, lanes), .rule = &lane_name_rule, .item = &lane_item, .max = LANES_MAX},
    {FIELD(text, outcome, message), .nullable = true, .help = "What went wrong, in words."},
    {FIELD(count, outcome, signal), .nullable = true, .help = "The signal that ended the command."},
    {FIELD(list, outcome, outputs), .item = &output_item, .max = OUTPUTS_MAX_FILES,
     .help = "The files that it left under /job/out."},
    {FIELD(object, outcome, logs), .table = &log_table, .help = "What the logs route holds."},
    {FIELD(object, outcome, usage), .table = &usage_table, .help = "What it used."},
    {FIELD(text, outcome, layer), .rule = &blob_rule,
     .help = "With save_layer, the blob of its changes."},
    {0},
};
static const struct table stored_table = {outcome_fields, sizeof(struct outcome), NULL};
static const struct table shown_table = {outcome_fields + STORED_ONLY, sizeof(struct outcome),
                                         NULL};

bool job_state_is_final(enum job_state state)
{
    return state != JOB_QUEUED && state != JOB_RUNNING;
}

struct log_name log_name(const char *lane, enum log_stream stream)
{
    struct log_name name;
    g_snprintf(name.text, sizeof name.text, "%s%s%s", log_stream_names[stream], lane ? "." : "",
               lane ?: "");
    return name;
}

json_t *lane_result_write(struct lane_result lane, GBytes *tails[LOG_STREAMS])
{
    g_autoptr(GPtrArray) texts = g_ptr_array_new_with_free_func(g_free);
    for (size_t stream = 0; stream < LOG_STREAMS; stream++) {
        g_autoptr(GBytes) tail = g_steal_pointer(&tails[stream]);
        size_t size = 0;
        const guchar *data = tail ? g_bytes_get_data(tail, &size) : NULL;
        g_ptr_array_add(texts, g_base64_encode(data, size));
        lane.tails[stream] = texts->pdata[stream];
    }
    return table_write(&stored_lane_table, &lane, json_object());
}

/* An outcome was checked as it was unpacked. A lane that it lacks comes back empty. */
static struct lane_result find_lane(const struct outcome *outcome, const char *name)
{
    struct lane_result lane = {0};
    json_t *stored = json_object_get(outcome->lanes, name);
    if (stored) {
        table_read(&stored_lane_table, stored, TYPING_STRICT, &lane, &(struct error){0});
    }
    return lane;
}

GBytes *result_log(const struct result *result, const char *lane, enum log_stream stream,
                   int64_t *size)
{
    if (!lane) {
        *size = result->outcome.logs.streams[stream].size;
        return g_bytes_new_static(result->tails[stream].data, result->tails[stream].size);
    }
    struct lane_result found = find_lane(&result->outcome, lane);
    *size = found.logs.streams[stream].size;
    size_t tail_size;
    guchar *tail = g_base64_decode(found.tails[stream] ?: "", &tail_size);
    return g_bytes_new_take(tail, tail_size);
}

GBytes *outcome_pack(const struct outcome *outcome)
{
    json_auto_t *document = table_write(&stored_table, outcome, json_object());
    return document_to_msgpack(document);
}

json_t *outcome_unpack(const void *data, size_t size, struct outcome *outcome, struct error *err)
{
    json_auto_t *document = size > 0 ? document_from_msgpack(data, size, err) : json_object();
    *outcome = (struct outcome){0};
    if (!document || !table_read(&stored_table, document, TYPING_STRICT, outcome, err)) {
        document_name_field(err);
        error_record(err, ERROR_SYSTEM, "a stored outcome is unreadable: %s", err->message);
        return NULL;
    }
    return json_incref(document);
}

bool outcome_find_output(const struct outcome *outcome, const char *path, struct output *output,
                         int64_t *offset)
{
    for (size_t low = 0, high = json_array_size(outcome->outputs); low < high;) {
        size_t middle = low + (high - low) / 2;
        json_t *item = json_array_get(outcome->outputs, middle);
        int order = strcmp(json_string_value(json_object_get(item, "path")), path);
        if (order == 0) {
            *output = (struct output){0};
            *offset = json_integer_value(json_array_get(outcome->offsets, middle));
            return table_read(&output_table, item, TYPING_STRICT, output, &(struct error){0});
        }
        low = order < 0 ? middle + 1 : low;
        high = order > 0 ? middle : high;
    }
    return false;
}

static bool is_within_depth(json_t *value, int depth)
{
    if (depth < 0) {
        return false;
    }
    bool within = true;
    size_t index;
    const char *key;
    json_t *inner;
    json_array_foreach (value, index, inner) {
        within = within && is_within_depth(inner, depth - 1);
    }
    json_object_foreach (value, key, inner) {
        within = within && is_within_depth(inner, depth - 1);
    }
    return within;
}

char *result_check_value(const char *text, size_t size, struct error *err)
{
    json_auto_t *value = document_load_json(text, size, JSON_DECODE_INT_AS_REAL, err);
    if (!value) {
        return NULL;
    }
    if (!is_within_depth(value, DOCUMENT_MAX_DEPTH)) {
        error_record(err, ERROR_INVALID, "nested more than %d deep", DOCUMENT_MAX_DEPTH);
        return NULL;
    }
    /* In valid JSON a line can only break between tokens. */
    return g_strstrip(g_strdelimit(g_strndup(text, size), "\r\n", ' '));
}

static json_t *tail_text(struct tail tail, int64_t log_size)
{
    /* A tail may start in the middle of a character. */
    for (int i = 0;
         i < 3 && log_size > RESULT_TAIL_BYTES && tail.size > 0 && (*tail.data & 0xc0) == 0x80;
         i++) {
        tail.data++;
        tail.size--;
    }
    g_autofree char *text = g_utf8_make_valid(tail.size > 0 ? tail.data : "", (gssize)tail.size);
    return json_string(text);
}

static json_t *add_tails(const struct result *result, const char *lane, json_t *into)
{
    for (enum log_stream stream = 0; stream < LOG_STREAMS; stream++) {
        int64_t log_size;
        g_autoptr(GBytes) bytes = result_log(result, lane, stream, &log_size);
        struct tail tail;
        tail.data = g_bytes_get_data(bytes, &tail.size);
        json_object_set_new(into, log_stream_names[stream], tail_text(tail, log_size));
    }
    return into;
}

static json_t *show_lanes(const struct result *result)
{
    json_t *shown = json_object();
    const char *name;
    json_t *stored;
    json_object_foreach (result->outcome.lanes, name, stored) {
        struct lane_result lane = find_lane(&result->outcome, name);
        json_t *fields = table_write(&shown_lane_table, &lane, json_object());
        json_object_set_new(shown, name, add_tails(result, name, fields));
    }
    return shown;
}

static int append(const char *text, size_t size, void *into)
{
    g_string_append_len(into, text, (gssize)size);
    return 0;
}

GString *result_format(const struct result *result, json_t *first)
{
    json_auto_t *document = first ? first : json_object();
    table_write(&summary_table, &result->summary, document);
    table_write(&shown_table, &result->outcome, document);
    add_tails(result, NULL, document);
    if (result->outcome.lanes) {
        json_object_set_new(document, "lanes", show_lanes(result));
    }
    GString *text = g_string_new("{");
    json_dump_callback(document, append, text, JSON_COMPACT | JSON_EMBED | JSON_REAL_PRECISION(14));
    g_string_append_printf(text, ",\"result\":%s}", result->outcome.value ?: "null");
    return text;
}

static const struct field tail_fields[] = {
    {ALWAYS("stdout", text), .help = "The last 4 KiB, as text."},
    {ALWAYS("stderr", text), .help = "The last 4 KiB, as text."},
    {0},
};
static const struct field shown_lane = {WRITTEN(NULL, shown_lane_table)};
static const struct field lane_shape = {SHAPE("LaneResult", tail_fields), .item = &shown_lane};

static json_t *describe_shown(const struct field *field)
{
    (void)field;
    json_t *schema = table_describe_written(&summary_table);
    json_auto_t *outcome = table_describe_written(&shown_table);
    json_object_update(json_object_get(schema, "properties"),
                       json_object_get(outcome, "properties"));
    json_array_extend(json_object_get(schema, "required"), json_object_get(outcome, "required"));
    return schema;
}

static const struct field added_fields[] = {
    {SOMETIMES("lanes", map), .item = &lane_shape, .help = "How each lane ended, if any ran."},
    {ALWAYS("result", json),
     .help = "The JSON in /job/result.json, or null. With lanes, an object of theirs."},
    {0},
};
static const struct field from_tables = {DESCRIBED(NULL, describe_shown)};
static const struct field with_tails = {SHAPE(NULL, tail_fields), .item = &from_tables};
const struct field result_shape = {SHAPE("JobResult", added_fields), .item = &with_tails};
