#include "cli/mcp/content.h"

#include <inttypes.h>
#include <string.h>

#include "lib/base/cleanup.h"

#define HEAD_BYTES ((size_t)(8 * KIB))
#define TAIL_BYTES ((size_t)(24 * KIB))
#define LIST_MAX_BYTES ((size_t)(24 * KIB))
#define TEXT_PAGE_BYTES ((size_t)(48 * KIB))
#define BINARY_PAGE_BYTES ((size_t)(12 * KIB))
#define PIECE_BYTES ((size_t)(64 * KIB))
#define SILENCE_MS (2 * MINUTE_MS)
#define UTF8_LONGEST 4

static json_t *text_block(const char *text, size_t size)
{
    g_autofree char *valid = g_utf8_make_valid(text, (gssize)size);
    return json_pack("{ss ss}", "type", "text", "text", valid);
}

void content_add_facts(json_t *content, json_t *facts)
{
    AUTO_FREE char *text = json_dumps(facts, JSON_COMPACT | JSON_REAL_PRECISION(10));
    json_array_insert_new(content, 0, text_block(text, strlen(text)));
    json_decref(facts);
}

static bool is_empty(const json_t *value)
{
    return !value || json_is_null(value) || (json_is_string(value) && !json_string_length(value)) ||
           (json_is_object(value) && !json_object_size(value));
}

json_t *content_pick(const json_t *from, const char *names)
{
    json_t *picked = json_object();
    g_auto(GStrv) all = g_strsplit(names, " ", -1);
    for (char **name = all; *name; name++) {
        json_t *value = json_object_get(from, *name);
        if (!is_empty(value)) {
            json_object_set(picked, *name, value);
        }
    }
    return picked;
}

void content_list(json_t *facts, const char *name, const json_t *items, const char *names)
{
    json_t *shown = json_array();
    size_t size = 0, index;
    const json_t *item;
    json_array_foreach (items, index, item) {
        json_auto_t *picked = content_pick(item, names);
        size_t more = json_dumpb(picked, NULL, 0, JSON_COMPACT);
        if (size + more <= LIST_MAX_BYTES) {
            json_array_append(shown, picked);
            size += more;
        }
    }
    size_t left_out = json_array_size(items) - json_array_size(shown);
    json_object_set_new(facts, name, shown);
    if (left_out > 0) {
        json_object_set_new(facts, "left_out", json_integer((json_int_t)left_out));
    }
}

/* Drops the middle, once there is more than `slack` of it. */
static void trim(struct excerpt *excerpt, size_t slack)
{
    if (excerpt->kept->len > HEAD_BYTES + TAIL_BYTES + slack) {
        size_t middle = excerpt->kept->len - HEAD_BYTES - TAIL_BYTES;
        g_string_erase(excerpt->kept, HEAD_BYTES, (gssize)middle);
        excerpt->left_out_bytes += (int64_t)middle;
    }
}

void excerpt_add(struct excerpt *excerpt, const void *data, size_t size)
{
    excerpt->kept = g_string_append_len(excerpt->kept ?: g_string_new(""), data, (gssize)size);
    trim(excerpt, TAIL_BYTES);
}

void excerpt_clear(struct excerpt *excerpt)
{
    if (excerpt->kept) {
        g_string_free(g_steal_pointer(&excerpt->kept), true);
    }
}

void content_add_excerpt(json_t *content, const char *name, struct excerpt *excerpt)
{
    if (!excerpt->kept || excerpt->kept->len == 0) {
        return;
    }
    trim(excerpt, 0);
    g_autoptr(GString) text = g_string_new_len(excerpt->kept->str, (gssize)excerpt->kept->len);
    if (excerpt->left_out_bytes > 0) {
        g_autofree char *mark =
            g_strdup_printf("\n[%" PRId64 " bytes are left out here]\n", excerpt->left_out_bytes);
        g_string_insert(text, HEAD_BYTES, mark);
    }
    g_string_prepend(g_string_prepend(text, ":\n"), name);
    json_array_append_new(content, text_block(text->str, text->len));
}

/* By its first bytes and not by its name, since a wrong type makes a model's API refuse it. */
static const char *image_type(const GString *bytes)
{
    static const struct {
        size_t at;
        const char *mark, *type;
    } kinds[] = {
        {0, "\x89PNG\r\n\x1A\n", "image/png"},
        {0, "\xFF\xD8\xFF", "image/jpeg"},
        {0, "GIF87a", "image/gif"},
        {0, "GIF89a", "image/gif"},
        {8, "WEBPVP8", "image/webp"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        if (bytes->len > kinds[i].at && g_str_has_prefix(bytes->str + kinds[i].at, kinds[i].mark)) {
            return kinds[i].type;
        }
    }
    return NULL;
}

static json_t *image_block(const GString *bytes)
{
    g_autofree char *data = g_base64_encode((const guchar *)bytes->str, bytes->len);
    return json_pack("{ss ss ss}", "type", "image", "data", data, "mimeType", image_type(bytes));
}

static bool is_whole_image(const GString *bytes, int64_t offset)
{
    return offset == 0 && image_type(bytes) && bytes->len <= CONTENT_IMAGES_MAX_BYTES;
}

/* Reads from the offset until it has more than can be shown, or the file ends. */
static bool fetch(struct api *api, const char *path, int64_t offset, GString *bytes,
                  struct error *err)
{
    g_autofree char *range = g_strdup_printf("Range: bytes=%" PRId64 "-", offset);
    const char *headers[] = {offset > 0 ? range : NULL, NULL};
    struct http_client *client =
        api_start(api, &(struct http_call){"GET", path, headers, .silence_ms = SILENCE_MS}, err);
    if (!client) {
        return false;
    }
    size_t to_skip = http_client_status(client) == 206 ? 0 : (size_t)offset;
    char piece[PIECE_BYTES];
    size_t got = 1;
    while (got > 0 && (bytes->len <= TEXT_PAGE_BYTES || is_whole_image(bytes, offset)) &&
           !api_is_called_off(api)) {
        if (!http_client_read(client, piece, sizeof piece, &got, err)) {
            return false;
        }
        size_t skipped = MIN(got, to_skip);
        to_skip -= skipped;
        g_string_append_len(bytes, piece + skipped, (gssize)(got - skipped));
    }
    return true;
}

/* How many bytes make a page of text, which ends between characters; or -1 if they are no text. */
static gssize measure_text(const GString *bytes)
{
    size_t size = MIN(bytes->len, TEXT_PAGE_BYTES);
    const char *end;
    bool is_valid = g_utf8_validate_len(bytes->str, size, &end);
    bool ends_within = bytes->len > size && bytes->str + size - end < UTF8_LONGEST;
    return is_valid || ends_within ? end - bytes->str : -1;
}

bool content_add_file(json_t *content, struct api *api, const char *path, int64_t offset,
                      struct error *err)
{
    g_autoptr(GString) bytes = g_string_new("");
    if (!fetch(api, path, offset, bytes, err)) {
        return false;
    }
    gssize text_size = measure_text(bytes);
    const char *encoding = "image";
    size_t size = bytes->len;
    if (is_whole_image(bytes, offset)) {
        json_array_append_new(content, image_block(bytes));
    } else if (text_size >= 0) {
        encoding = "text";
        size = (size_t)text_size;
        /* Some models' APIs refuse an empty block. */
        json_array_append_new(content, size > 0 ? text_block(bytes->str, size) : NULL);
    } else {
        encoding = "base64";
        size = MIN(size, BINARY_PAGE_BYTES);
        g_autofree char *base64 = g_base64_encode((const guchar *)bytes->str, size);
        json_array_append_new(content, text_block(base64, strlen(base64)));
    }
    json_t *next = size < bytes->len ? json_integer(offset + (int64_t)size) : NULL;
    content_add_facts(content,
                      json_pack("{ss sI sb so*}", "encoding", encoding, "bytes", (json_int_t)size,
                                "cut", next != NULL, "next_offset", next));
    return true;
}

bool content_add_image(json_t *content, struct api *api, const char *path, const char *name,
                       struct error *err)
{
    g_autoptr(GString) bytes = g_string_new("");
    if (!fetch(api, path, 0, bytes, err)) {
        return false;
    }
    if (is_whole_image(bytes, 0)) {
        g_autofree char *heading = g_strconcat(name, ":", NULL);
        json_array_append_new(content, text_block(heading, strlen(heading)));
        json_array_append_new(content, image_block(bytes));
    }
    return true;
}
