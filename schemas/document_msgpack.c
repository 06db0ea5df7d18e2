#include "schemas/document.h"

#include <msgpack.h>
#include <string.h>

/* How to step over each kind of value whose first byte is from 0xc0 to 0xdf. */
static const struct marker {
    uint8_t length_bytes; /* how wide the length that follows is */
    uint8_t fixed_bytes;  /* what follows, besides that */
    uint8_t items;        /* values for each unit of length; 0 if the length counts bytes */
} markers[32] = {
    [0x04] = {1, 0, 0}, {2, 0, 0}, {4, 0, 0},                        /* bin */
    {1, 1, 0},          {2, 1, 0}, {4, 1, 0},                        /* ext */
    {0, 4, 0},          {0, 8, 0},                                   /* float */
    {0, 1, 0},          {0, 2, 0}, {0, 4, 0}, {0, 8, 0},             /* uint */
    {0, 1, 0},          {0, 2, 0}, {0, 4, 0}, {0, 8, 0},             /* int */
    {0, 2, 0},          {0, 3, 0}, {0, 5, 0}, {0, 9, 0}, {0, 17, 0}, /* fixext */
    {1, 0, 0},          {2, 0, 0}, {4, 0, 0},                        /* str */
    {2, 0, 1},          {4, 0, 1}, {2, 0, 2}, {4, 0, 2},             /* array, map */
};

/* Whether the bytes hold all that they declare. msgpack-c allocates by declared counts. */
static bool is_whole(const uint8_t *data, size_t size)
{
    uint64_t at = 0;
    for (uint64_t owed = 1; owed > 0; owed--) {
        if (at + owed > size) {
            return false;
        }
        uint8_t first = data[at++];
        if (first >= 0x80 && first < 0xa0) {
            owed += (first & 0x0fULL) * (first < 0x90 ? 2 : 1);
        } else if (first >= 0xa0 && first < 0xc0) {
            at += first & 0x1fU;
        } else if (first >= 0xc0 && first < 0xe0) {
            struct marker marker = markers[first - 0xc0];
            uint64_t length = 0;
            for (int i = 0; i < marker.length_bytes; i++, at++) {
                length = length << 8 | (at < size ? data[at] : 0);
            }
            at += marker.fixed_bytes + (marker.items == 0 ? length : 0);
            owed += marker.items * length;
        }
    }
    return at == size;
}

static json_t *convert(const msgpack_object *object, struct error *err);

static json_t *convert_array(const msgpack_object_array *array, struct error *err)
{
    json_auto_t *list = json_array();
    for (uint32_t i = 0; i < array->size; i++) {
        if (json_array_append_new(list, convert(&array->ptr[i], err)) < 0) {
            error_record_field(err, "[%u]", i);
            return NULL;
        }
    }
    return json_incref(list);
}

static bool convert_pair(const msgpack_object_kv *pair, json_t *map, struct error *err)
{
    json_auto_t *key = convert(&pair->key, err);
    const char *name = json_string_value(key);
    if (!name || strlen(name) != json_string_length(key)) {
        return error_set(err, ERROR_INVALID, "a key is not text");
    }
    if (json_object_get(map, name)) {
        error_record(err, ERROR_INVALID, "appears twice");
    } else if (json_object_set_new_nocheck(map, name, convert(&pair->val, err)) == 0) {
        return true;
    }
    return error_in_field(err, "%s", name);
}

static json_t *convert_map(const msgpack_object_map *pairs, struct error *err)
{
    json_auto_t *map = json_object();
    for (uint32_t i = 0; i < pairs->size; i++) {
        if (!convert_pair(&pairs->ptr[i], map, err)) {
            return NULL;
        }
    }
    return json_incref(map);
}

static json_t *or_fail(json_t *value, const char *complaint, struct error *err)
{
    if (!value) {
        error_record(err, ERROR_INVALID, "%s", complaint);
    }
    return value;
}

/* msgpack-c refuses nesting past 32 levels, which bounds this recursion. */
static json_t *convert(const msgpack_object *object, struct error *err)
{
    const msgpack_object_union *via = &object->via;
    switch (object->type) {
    case MSGPACK_OBJECT_NIL:
        return json_null();
    case MSGPACK_OBJECT_BOOLEAN:
        return json_boolean(via->boolean);
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
        return or_fail(via->u64 <= INT64_MAX ? json_integer(via->i64) : NULL, "is too large", err);
    case MSGPACK_OBJECT_NEGATIVE_INTEGER:
        return json_integer(via->i64);
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64:
        return or_fail(json_real(via->f64), "is not a finite number", err);
    case MSGPACK_OBJECT_STR:
    case MSGPACK_OBJECT_BIN:
        return or_fail(json_stringn(via->str.size > 0 ? via->str.ptr : "", via->str.size),
                       "is not UTF-8; upload other bytes as a blob", err);
    case MSGPACK_OBJECT_ARRAY:
        return convert_array(&via->array, err);
    case MSGPACK_OBJECT_MAP:
        return convert_map(&via->map, err);
    default:
        return or_fail(NULL, "is a msgpack extension, which has no meaning here", err);
    }
}

json_t *document_from_msgpack(const void *data, size_t size, struct error *err)
{
    if (!is_whole(data, size)) {
        return or_fail(NULL, "not valid msgpack: it is cut short, or has bytes left over", err);
    }
    msgpack_unpacked unpacked;
    msgpack_unpacked_init(&unpacked);
    size_t used = 0;
    json_t *document = msgpack_unpack_next(&unpacked, data, size, &used) == MSGPACK_UNPACK_SUCCESS
                           ? convert(&unpacked.data, err)
                           : or_fail(NULL, "not valid msgpack, or nested too deeply", err);
    msgpack_unpacked_destroy(&unpacked);
    return document;
}

static void pack(msgpack_packer *packer, const json_t *value);

static void pack_text(msgpack_packer *packer, const char *text, size_t size)
{
    msgpack_pack_str(packer, size);
    msgpack_pack_str_body(packer, text, size);
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void pack_map(msgpack_packer *packer, const json_t *map)
{
    g_autofree const char **keys = g_new(const char *, json_object_size(map) + 1);
    size_t count = 0;
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)map, key, value) {
        keys[count++] = key;
    }
    qsort(keys, count, sizeof *keys, compare_keys);
    msgpack_pack_map(packer, count);
    for (size_t i = 0; i < count; i++) {
        pack_text(packer, keys[i], strlen(keys[i]));
        pack(packer, json_object_get(map, keys[i]));
    }
}

static void pack(msgpack_packer *packer, const json_t *value)
{
    switch (json_typeof(value)) {
    case JSON_OBJECT:
        pack_map(packer, value);
        break;
    case JSON_ARRAY:
        msgpack_pack_array(packer, json_array_size(value));
        for (size_t i = 0; i < json_array_size(value); i++) {
            pack(packer, json_array_get(value, i));
        }
        break;
    case JSON_STRING:
        pack_text(packer, json_string_value(value), json_string_length(value));
        break;
    case JSON_INTEGER:
        msgpack_pack_int64(packer, json_integer_value(value));
        break;
    case JSON_REAL:
        msgpack_pack_double(packer, json_real_value(value));
        break;
    case JSON_TRUE:
        msgpack_pack_true(packer);
        break;
    case JSON_FALSE:
        msgpack_pack_false(packer);
        break;
    case JSON_NULL:
        msgpack_pack_nil(packer);
        break;
    }
}

static int append(void *bytes, const char *data, size_t size)
{
    g_string_append_len(bytes, data, (gssize)size);
    return 0;
}

GBytes *document_to_msgpack(const json_t *document)
{
    GString *bytes = g_string_sized_new(255);
    msgpack_packer packer;
    msgpack_packer_init(&packer, bytes, append);
    pack(&packer, document);
    return g_string_free_to_bytes(bytes);
}
