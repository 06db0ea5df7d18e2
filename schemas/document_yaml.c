#include "schemas/document.h"

#include <string.h>
#include <yaml.h>

#include "lib/base/units.h"

/* Aliases may grow a document by this much. Unbounded, a few lines expand to gigabytes. */
#define ALIAS_BUDGET_BYTES (32 * MIB)
#define BYTES_PER_NODE 64

struct reader {
    yaml_parser_t parser;
    yaml_event_t event; /* the current one */
    json_t *anchors;    /* name: [value, weight, height] */
    int64_t weight;     /* of all that was read, in bytes of memory */
    int64_t alias_weight;
    int depth;
    int deepest; /* that anything within the current value has reached */

    const char *wanted; /* the path whose line is sought, or NULL */
    GString *path;      /* of the current value */
    size_t line;        /* of the longest prefix of `wanted` seen so far */
    size_t matched;     /* the length of that prefix */
};

static bool advance(struct reader *reader, struct error *err)
{
    yaml_parser_t *parser = &reader->parser;
    yaml_event_delete(&reader->event);
    if (yaml_parser_parse(parser, &reader->event)) {
        return true;
    }
    if (parser->error == YAML_READER_ERROR) {
        return error_set(err, ERROR_INVALID, "not valid YAML: %s at byte %zu; save it as UTF-8",
                         parser->problem, parser->problem_offset);
    }
    bool tab = parser->buffer.pointer && *parser->buffer.pointer == '\t';
    return error_set(err, ERROR_INVALID, "line %zu: not valid YAML: %s%s",
                     parser->problem_mark.line + 1, parser->problem,
                     tab ? "; indent with spaces, not tabs" : "");
}

static json_t *refuse(const struct reader *reader, const char *complaint, struct error *err)
{
    error_record(err, ERROR_INVALID, "line %zu: %s", reader->event.start_mark.line + 1, complaint);
    return NULL;
}

/* Notes the current line if the path so far leads toward the wanted one. */
static void note_line(struct reader *reader)
{
    const GString *path = reader->path;
    if (reader->wanted && path->len > reader->matched &&
        strncmp(reader->wanted, path->str, path->len) == 0 &&
        strchr(".[", reader->wanted[path->len])) {
        reader->line = reader->event.start_mark.line + 1;
        reader->matched = path->len;
    }
}

static json_t *read_value(struct reader *reader, struct error *err);

static json_t *read_scalar(struct reader *reader)
{
    static const char *const nulls[] = {"", "~", "null", "Null", "NULL", NULL};
    const char *text = (const char *)reader->event.data.scalar.value;
    size_t size = reader->event.data.scalar.length;
    reader->weight += (int64_t)size;
    bool null = reader->event.data.scalar.plain_implicit && g_strv_contains(nulls, text);
    return null ? json_null() : json_stringn_nocheck(text, size);
}

static json_t *read_list(struct reader *reader, struct error *err)
{
    json_auto_t *list = json_array();
    size_t parent = reader->path->len;
    while (advance(reader, err)) {
        if (reader->event.type == YAML_SEQUENCE_END_EVENT) {
            return json_incref(list);
        }
        g_string_append_printf(reader->path, "[%zu]", json_array_size(list));
        note_line(reader);
        if (json_array_append_new(list, read_value(reader, err)) < 0) {
            break;
        }
        g_string_truncate(reader->path, parent);
    }
    return NULL;
}

static bool read_pair(struct reader *reader, json_t *map, struct error *err)
{
    if (reader->event.type != YAML_SCALAR_EVENT) {
        return refuse(reader, "a key must be text; put a value that starts with { in quotes", err);
    }
    g_autofree char *key = g_strdup((const char *)reader->event.data.scalar.value);
    if (strlen(key) != reader->event.data.scalar.length) {
        return refuse(reader, "a key may not hold a NUL", err);
    }
    if (json_object_get(map, key)) {
        g_autofree char *complaint = g_strdup_printf("\"%s\" appears twice", key);
        return refuse(reader, complaint, err);
    }
    size_t parent = reader->path->len;
    g_string_append(g_string_append(reader->path, parent > 0 ? "." : ""), key);
    reader->weight += (int64_t)strlen(key);
    note_line(reader);
    bool ok = advance(reader, err) && json_object_set_new(map, key, read_value(reader, err)) == 0;
    g_string_truncate(reader->path, parent);
    return ok;
}

/* Applies "<<: *anchor" or "<<: [*one, *other]". Keys that are already there win. */
static bool merge(json_t *map)
{
    json_auto_t *from = json_incref(json_object_get(map, "<<"));
    json_object_del(map, "<<");
    if (!json_is_array(from)) {
        return !from || json_object_update_missing(map, from) == 0;
    }
    for (size_t i = 0; i < json_array_size(from); i++) {
        if (json_object_update_missing(map, json_array_get(from, i)) < 0) {
            return false;
        }
    }
    return true;
}

static json_t *read_map(struct reader *reader, struct error *err)
{
    json_auto_t *map = json_object();
    while (advance(reader, err)) {
        if (reader->event.type == YAML_MAPPING_END_EVENT) {
            return merge(map) ? json_incref(map) : refuse(reader, "<< merges mappings only", err);
        }
        if (!read_pair(reader, map, err)) {
            break;
        }
    }
    return NULL;
}

/* Notes a value that is `height` levels tall, unless it would reach too deep. */
static bool descend(struct reader *reader, int height, struct error *err)
{
    reader->deepest = MAX(reader->deepest, reader->depth + height);
    return reader->deepest <= DOCUMENT_MAX_DEPTH ||
           refuse(reader, "nested more than " G_STRINGIFY(DOCUMENT_MAX_DEPTH) " deep", err);
}

static json_t *read_alias(struct reader *reader, struct error *err)
{
    json_t *anchor = json_object_get(reader->anchors, (char *)reader->event.data.alias.anchor);
    if (!anchor) {
        return refuse(reader, "an alias of no anchor; put text that starts with * in quotes", err);
    }
    int64_t weight = json_integer_value(json_array_get(anchor, 1));
    reader->weight += weight;
    reader->alias_weight += weight;
    if (reader->alias_weight > ALIAS_BUDGET_BYTES) {
        return refuse(reader, "aliases expand to more than 32MiB", err);
    }
    int height = (int)json_integer_value(json_array_get(anchor, 2));
    return descend(reader, height, err) ? json_deep_copy(json_array_get(anchor, 0)) : NULL;
}

/* Reads the value that starts at the current event, and leaves its last event current. */
static json_t *read_value(struct reader *reader, struct error *err)
{
    yaml_event_type_t type = reader->event.type;
    if (type == YAML_ALIAS_EVENT) {
        return read_alias(reader, err);
    }
    int deepest_before = reader->deepest;
    reader->deepest = 0;
    if (!descend(reader, 1, err)) {
        return NULL;
    }
    /* The three kinds of event that start a value all begin with an anchor and a tag. */
    const char *tag = (const char *)reader->event.data.scalar.tag;
    if (tag && strcmp(tag, YAML_STR_TAG) != 0) {
        return refuse(reader, "tags have no meaning here; put text that starts with ! in quotes",
                      err);
    }
    g_autofree char *anchor = g_strdup((const char *)reader->event.data.scalar.anchor);
    int64_t weight_before = reader->weight;
    reader->weight += BYTES_PER_NODE;
    reader->depth++;
    json_t *value = type == YAML_SCALAR_EVENT           ? read_scalar(reader)
                    : type == YAML_SEQUENCE_START_EVENT ? read_list(reader, err)
                                                        : read_map(reader, err);
    reader->depth--;
    if (value && anchor) {
        json_int_t weight = reader->weight - weight_before;
        json_object_set_new(reader->anchors, anchor,
                            json_pack("[OIi]", value, weight, reader->deepest - reader->depth));
    }
    reader->deepest = MAX(reader->deepest, deepest_before);
    return value;
}

/* Empty documents, as a trailing "---" makes, do not count. */
static json_t *read_stream(struct reader *reader, struct error *err)
{
    json_auto_t *document = json_null();
    while (advance(reader, err)) {
        if (reader->event.type == YAML_STREAM_END_EVENT) {
            return json_incref(document);
        }
        if (reader->event.type != YAML_DOCUMENT_START_EVENT) {
            continue;
        }
        json_auto_t *next = advance(reader, err) ? read_value(reader, err) : NULL;
        if (!next) {
            break;
        }
        if (json_is_null(document)) {
            document = json_incref(next);
        } else if (!json_is_null(next)) {
            return refuse(reader, "a second document ends here; keep one in a file", err);
        }
    }
    return NULL;
}

static json_t *read_text(struct reader *reader, const char *text, size_t size, struct error *err)
{
    yaml_parser_initialize(&reader->parser);
    yaml_parser_set_input_string(&reader->parser, (const yaml_char_t *)(text ? text : ""), size);
    reader->anchors = json_object();
    reader->path = g_string_new("");
    json_t *document = read_stream(reader, err);
    g_string_free(reader->path, true);
    json_decref(reader->anchors);
    yaml_event_delete(&reader->event);
    yaml_parser_delete(&reader->parser);
    return document;
}

json_t *document_from_yaml(const char *text, size_t size, struct error *err)
{
    return read_text(&(struct reader){0}, text, size, err);
}

size_t document_find_line(const char *text, size_t size, const char *path)
{
    struct reader reader = {.wanted = path, .line = 1};
    json_decref(read_text(&reader, text, size, &(struct error){0}));
    return reader.line;
}
