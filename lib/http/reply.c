#include "lib/http/reply.h"

#include <string.h>

bool http_is_token(const char *text)
{
    return *text && !text[strspn(text, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "!#$%&'*+-.^_`|~")];
}

bool http_is_header(struct http_pair header)
{
    for (const char *next = header.value; *next; next++) {
        if (g_ascii_iscntrl(*next) && *next != '\t') {
            return false;
        }
    }
    return http_is_token(header.name);
}

void http_reply_init(struct http_reply *reply, bool answers_head)
{
    *reply = (struct http_reply){
        .headers = g_array_new(FALSE, FALSE, sizeof(struct http_pair)),
        .body = g_string_new(""),
        .answers_head = answers_head,
        .texts = g_string_chunk_new(512),
        .line = g_string_new(""),
        .line_room = HTTP_REPLY_HEAD_BYTES,
    };
}

void http_reply_clear(struct http_reply *reply)
{
    g_array_unref(reply->headers);
    g_string_free(reply->body, TRUE);
    g_string_chunk_free(reply->texts);
    g_string_free(reply->line, TRUE);
}

static bool read_status(struct http_reply *reply, char *line, struct error *err)
{
    g_auto(GStrv) words = g_strsplit(line, " ", 3);
    guint64 status = 0;
    if (!g_pattern_match_simple("HTTP/1.? *", line) || !words[1] ||
        !g_ascii_string_to_unsigned(words[1], 10, 100, 599, &status, NULL)) {
        return error_set(err, ERROR_INVALID, "the reply is not HTTP/1");
    }
    reply->status = (unsigned)status;
    reply->length = HTTP_LENGTH_UNKNOWN;
    reply->is_chunked = false;
    g_array_set_size(reply->headers, 0);
    reply->stage = HTTP_REPLY_HEADER;
    return true;
}

static bool read_framing(struct http_reply *reply, struct http_pair header, struct error *err)
{
    bool was_framed = reply->is_chunked || reply->length != HTTP_LENGTH_UNKNOWN;
    guint64 length = 0;
    if (g_ascii_strcasecmp(header.name, "Content-Length") == 0) {
        if (!g_ascii_string_to_unsigned(header.value, 10, 0, INT64_MAX, &length, NULL)) {
            return error_set(err, ERROR_INVALID, "the reply's Content-Length is not a size");
        }
        was_framed &= reply->length != (int64_t)length;
        reply->length = (int64_t)length;
    } else if (g_ascii_strcasecmp(header.name, "Transfer-Encoding") == 0) {
        if (g_ascii_strcasecmp(header.value, "chunked") != 0) {
            return error_set(err, ERROR_INVALID, "the reply's Transfer-Encoding is not chunked");
        }
        reply->is_chunked = true;
    } else {
        return true;
    }
    return !was_framed || error_set(err, ERROR_INVALID, "the reply gives its length in two ways");
}

static enum http_reply_stage stage_after_head(const struct http_reply *reply)
{
    if (reply->status < 200) {
        return reply->status == 101 ? HTTP_REPLY_UNTIL_CLOSE : HTTP_REPLY_STATUS;
    }
    if (reply->answers_head || reply->status == 204 || reply->status == 304 || reply->length == 0) {
        return HTTP_REPLY_WHOLE;
    }
    if (reply->is_chunked) {
        return HTTP_REPLY_CHUNK_SIZE;
    }
    return reply->length == HTTP_LENGTH_UNKNOWN ? HTTP_REPLY_UNTIL_CLOSE : HTTP_REPLY_SIZED;
}

static bool read_header(struct http_reply *reply, char *line, struct error *err)
{
    if (!*line) {
        reply->stage = stage_after_head(reply);
        reply->left = reply->length;
        reply->line_room = http_reply_has_head(reply) ? HTTP_REPLY_HEAD_BYTES : reply->line_room;
        return true;
    }
    char *value = g_string_chunk_insert(reply->texts, line);
    const char *name = strsep(&value, ":");
    if (!value || !http_is_header((struct http_pair){name, value})) {
        return error_set(err, ERROR_INVALID, "the reply has a malformed header");
    }
    if (reply->headers->len == HTTP_REPLY_HEADERS) {
        return error_set(err, ERROR_TOO_LARGE, "the reply has more than %d headers",
                         HTTP_REPLY_HEADERS);
    }
    struct http_pair header = {name, g_strstrip(value)};
    g_array_append_val(reply->headers, header);
    return read_framing(reply, header, err);
}

static bool read_chunk_size(struct http_reply *reply, char *line, struct error *err)
{
    guint64 size = 0;
    if (!g_ascii_string_to_unsigned(g_strchomp(strsep(&line, ";")), 16, 0, INT64_MAX, &size,
                                    NULL)) {
        return error_set(err, ERROR_INVALID, "the reply has a chunk without a size");
    }
    reply->left = (int64_t)size;
    reply->line_room = HTTP_REPLY_HEAD_BYTES;
    reply->stage = size > 0 ? HTTP_REPLY_CHUNK : HTTP_REPLY_TRAILER;
    return true;
}

static bool read_line(struct http_reply *reply, char *line, struct error *err)
{
    switch (reply->stage) {
    case HTTP_REPLY_STATUS:
        return read_status(reply, line, err);
    case HTTP_REPLY_HEADER:
        return read_header(reply, line, err);
    case HTTP_REPLY_CHUNK_SIZE:
        return read_chunk_size(reply, line, err);
    case HTTP_REPLY_CHUNK_END:
        reply->stage = HTTP_REPLY_CHUNK_SIZE;
        return !*line || error_set(err, ERROR_INVALID, "the reply has a chunk past its size");
    default:
        reply->stage = *line ? HTTP_REPLY_TRAILER : HTTP_REPLY_WHOLE;
        return true;
    }
}

/* Each of these is given what there is in *size, and leaves there how much it took. */

static bool take_line(struct http_reply *reply, const char *data, size_t *size, struct error *err)
{
    const char *end = memchr(data, '\n', *size);
    *size = end ? (size_t)(end - data) + 1 : *size;
    if (*size > reply->line_room) {
        return error_set(err, ERROR_TOO_LARGE, "the reply's headers are larger than %s",
                         units_format_size(HTTP_REPLY_HEAD_BYTES).text);
    }
    reply->line_room -= *size;
    GString *line = g_string_append_len(reply->line, data, (gssize)*size);
    if (!end) {
        return true;
    }
    if (strlen(line->str) != line->len) {
        return error_set(err, ERROR_INVALID, "the reply has a NUL outside its body");
    }
    g_string_truncate(line, line->len - (g_str_has_suffix(line->str, "\r\n") ? 2 : 1));
    bool is_good = read_line(reply, line->str, err);
    g_string_truncate(line, 0);
    return is_good;
}

static void take_body(struct http_reply *reply, const char *data, size_t *size)
{
    if (reply->stage != HTTP_REPLY_UNTIL_CLOSE) {
        *size = MIN(*size, (size_t)reply->left);
        reply->left -= (int64_t)*size;
        if (reply->left == 0) {
            reply->stage = reply->is_chunked ? HTTP_REPLY_CHUNK_END : HTTP_REPLY_WHOLE;
        }
    }
    g_string_append_len(reply->body, data, (gssize)*size);
}

bool http_reply_feed(struct http_reply *reply, const char *data, size_t size, struct error *err)
{
    while (size > 0 && reply->stage != HTTP_REPLY_WHOLE) {
        size_t count = size;
        if (reply->stage == HTTP_REPLY_SIZED || reply->stage == HTTP_REPLY_UNTIL_CLOSE ||
            reply->stage == HTTP_REPLY_CHUNK) {
            take_body(reply, data, &count);
        } else if (!take_line(reply, data, &count, err)) {
            return false;
        }
        data += count;
        size -= count;
    }
    return true;
}

bool http_reply_close(struct http_reply *reply, struct error *err)
{
    if (reply->stage == HTTP_REPLY_UNTIL_CLOSE) {
        reply->stage = HTTP_REPLY_WHOLE;
    }
    return reply->stage == HTTP_REPLY_WHOLE ||
           error_set(err, ERROR_INVALID, "the connection was closed %s",
                     reply->status ? "in the middle of the reply" : "without a reply");
}
