#include "schemas/part.h"

#include <inttypes.h>
#include <string.h>

#include "schemas/fan_out.h"

bool job_id_is_part(const char *id)
{
    return strstr(id, PART_MARK) != NULL;
}

bool part_unpack(struct part *part, const void *data, size_t size, struct error *err)
{
    part->packed = g_bytes_new(data, size);
    part->document = document_from_msgpack(data, size, err);
    json_t *page = json_object_get(part->document, "page");
    const char *kind = NULL;
    json_int_t index = 0;
    json_int_t position = 0;
    int cache = false;
    int always = false;
    if (json_unpack(json_object_get(part->document, "part"), "{ss ss ss s?s sI sI so sb sb}",
                    "pipeline", &part->pipeline, "step", &part->step, "kind", &kind, "source",
                    &part->source, "index", &index, "position", &position, "takes", &part->takes,
                    "cache", &cache, "always", &always) != 0) {
        return error_set(err, ERROR_INVALID,
                         "this worker cannot read a step's job; it is older than the fleet");
    }
    part->fans_out = !g_str_equal(kind, "one");
    part->follows = g_str_equal(kind, "follow");
    part->cache = cache;
    part->always = always;
    part->index = index;
    part->position = position;
    part->page_blob = json_string_value(page);
    part->file = (struct part_file){json_string_value(json_object_get(page, "path")),
                                    json_string_value(json_object_get(page, "job")),
                                    json_string_value(json_object_get(page, "token")),
                                    json_string_value(json_object_get(page, "sha256")),
                                    json_integer_value(json_object_get(page, "offset")),
                                    json_integer_value(json_object_get(page, "size")),
                                    json_is_true(json_object_get(page, "executable"))};
    return true;
}

void part_clear(struct part *part)
{
    g_bytes_unref(part->packed);
    json_decref(part->document);
    *part = (struct part){0};
}

struct job *part_step_job(const struct part *part, struct error *err)
{
    return job_read(json_object_get(part->document, "job"), TYPING_STRICT, err);
}

/* Gives `document` a mapping of its own under `name`, with `upper` laid over what it had. */
static json_t *lay_over(json_t *document, const char *name, json_t *upper)
{
    json_t *mapping = json_copy(json_object_get(document, name)) ?: json_object();
    json_object_update(mapping, upper);
    json_object_set_new(document, name, mapping);
    return mapping;
}

static void add_item_variables(const struct part *part, const struct item *item, json_t *env)
{
    json_t *index = json_sprintf("%" PRId64, part->index);
    json_object_set_new(env, "MAYFLY_INDEX", index);
    json_object_set_new(env, "MAYFLY_ITEM",
                        item->value ? json_string(item->value) : json_incref(index));
    if (part->file.path && !part->follows) {
        json_object_set_new(env, "MAYFLY_ITEM_PATH",
                            json_sprintf("/job/in/%s/%s", part->source, part->file.path));
    }
}

struct job *part_job(const struct part *part, json_t *page, struct error *err)
{
    page = part->page_blob ? page : json_object_get(part->document, "page");
    struct item item = {.value = part->file.path};
    if (part->fans_out && !item.value &&
        !item_read(json_array_get(page, (size_t)part->position) ?: json_null(), TYPING_STRICT,
                   &item, err)) {
        error_record_field(err, "for_each[%" PRId64 "]", part->index);
        return NULL;
    }
    json_auto_t *document = json_copy(json_object_get(part->document, "job"));
    json_t *env = lay_over(document, "env", item.env);
    lay_over(document, "inputs", part->follows ? NULL : item.inputs);
    json_object_set_new(env, "MAYFLY_PIPELINE_ID", json_string(part->pipeline));
    json_object_set_new(env, "MAYFLY_STEP", json_string(part->step));
    if (part->fans_out) {
        add_item_variables(part, &item, env);
    }
    return job_read(document, TYPING_STRICT, err);
}
