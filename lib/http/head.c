#include "lib/http/head.h"

static const char *copy_decoded(struct head *head, const char *text)
{
    char *copy = g_string_chunk_insert(head->texts, text ? text : "");
    size_t length = MHD_http_unescape(copy);
    if (length != strlen(copy)) {
        head->flaw = "the query holds a NUL";
    }
    return copy;
}

static enum MHD_Result add_parameter(void *context, enum MHD_ValueKind kind, const char *name,
                                     const char *value)
{
    (void)kind;
    struct head *head = context;
    struct http_pair pair = {copy_decoded(head, name), copy_decoded(head, value)};
    if (*pair.name || *pair.value) {
        g_array_append_val(head->parameters, pair);
    }
    return MHD_YES;
}

static enum MHD_Result add_header(void *context, enum MHD_ValueKind kind, const char *name,
                                  const char *value)
{
    (void)kind;
    struct head *head = context;
    struct http_pair pair = {
        .name = g_string_chunk_insert(head->texts, name),
        .value = g_strchomp(g_string_chunk_insert(head->texts, value ? value : "")),
    };
    g_array_append_val(head->headers, pair);
    return MHD_YES;
}

/* A proxy in front that framed the body otherwise would let one request hide inside another. */
static void find_length(struct head *head)
{
    int framings = 0;
    for (guint i = 0; i < head->headers->len; i++) {
        struct http_pair header = g_array_index(head->headers, struct http_pair, i);
        if (strpbrk(header.name, " \t")) {
            head->flaw = "a header's name holds a space";
        } else if (g_ascii_strcasecmp(header.name, "Content-Length") == 0) {
            framings++;
            if (!g_ascii_string_to_signed(header.value, 10, 0, INT64_MAX, &head->length, NULL)) {
                head->flaw = "Content-Length is not a size";
            }
        } else if (g_ascii_strcasecmp(header.name, "Transfer-Encoding") == 0) {
            framings++;
            head->length = HTTP_LENGTH_UNKNOWN;
            if (g_ascii_strcasecmp(header.value, "chunked") != 0) {
                head->flaw = "the only Transfer-Encoding is chunked";
            }
        }
    }
    if (framings > 1) {
        head->flaw = "the body's length is given more than once";
    }
}

void head_init(struct head *head, struct MHD_Connection *mhd, const char *method,
               const char *target)
{
    *head = (struct head){
        .texts = g_string_chunk_new(512),
        .headers = g_array_sized_new(FALSE, FALSE, sizeof(struct http_pair), 8),
        .parameters = g_array_new(FALSE, FALSE, sizeof(struct http_pair)),
    };
    head->method = g_string_chunk_insert(head->texts, method);
    head->target = g_string_chunk_insert(head->texts, target);
    head->path = g_string_chunk_insert_len(head->texts, target, (gssize)strcspn(target, "?"));
    MHD_get_connection_values(mhd, MHD_HEADER_KIND, add_header, head);
    MHD_get_connection_values(mhd, MHD_GET_ARGUMENT_KIND, add_parameter, head);
    find_length(head);
}

void head_clear(struct head *head)
{
    g_array_unref(head->headers);
    g_array_unref(head->parameters);
    g_string_chunk_free(head->texts);
}

static const char *find(const GArray *pairs, const char *name,
                        int (*compare)(const char *, const char *))
{
    for (guint i = 0; i < pairs->len; i++) {
        struct http_pair pair = g_array_index(pairs, struct http_pair, i);
        if (compare(pair.name, name) == 0) {
            return pair.value;
        }
    }
    return NULL;
}

const char *head_header(const struct head *head, const char *name)
{
    return find(head->headers, name, g_ascii_strcasecmp);
}

const char *head_parameter(const struct head *head, const char *name)
{
    return find(head->parameters, name, strcmp);
}
