/*
 * libmicrohttpd's own reader does not say where a part ends, or whether it ended at all, and a file
 * that was cut short must not pass for whole.
 */
#include "lib/http/multipart.h"

#include <glib.h>
#include <string.h>

#define BOUNDARY_MAX 70
#define CRLF "\r\n"
#define CRLF_SIZE 2

/* Reads a token or a quoted text. Browsers do not escape a backslash, so a lone one is itself. */
static char *take_value(const char **text)
{
    const char *next = *text;
    if (*next != '"') {
        *text += strcspn(next, ";");
        return g_strchomp(g_strndup(next, (size_t)(*text - next)));
    }
    GString *value = g_string_new("");
    for (next++; *next && *next != '"'; next++) {
        next += next[0] == '\\' && (next[1] == '\\' || next[1] == '"');
        g_string_append_c(value, *next);
    }
    *text = next;
    return g_string_free(value, false);
}

/* From a header's value, as `form-data; name="file"`. To be freed; NULL if there is none. */
static char *find_parameter(const char *text, const char *name)
{
    while ((text = strchr(text, ';'))) {
        text += 1 + strspn(text + 1, " \t");
        size_t length = strcspn(text, "=;");
        bool is_wanted = length == strlen(name) && g_ascii_strncasecmp(text, name, length) == 0;
        text += length + (text[length] == '=');
        g_autofree char *value = take_value(&text);
        if (is_wanted) {
            return g_steal_pointer(&value);
        }
    }
    return NULL;
}

bool multipart_init(struct multipart *multipart, const char *content_type, struct error *err)
{
    g_autofree char *boundary = find_parameter(content_type, "boundary") ?: g_strdup("");
    *multipart = (struct multipart){.delimiter = g_strconcat(CRLF "--", boundary, NULL)};
    return (*boundary && strlen(boundary) <= BOUNDARY_MAX) ||
           error_set(err, ERROR_INVALID, "a form needs a boundary of 1 to %d characters",
                     BOUNDARY_MAX);
}

void multipart_clear(struct multipart *multipart)
{
    g_free(multipart->name);
    g_free(multipart->filename);
    g_free(multipart->delimiter);
    *multipart = (struct multipart){0};
}

static struct cursor take(struct cursor *in, size_t size)
{
    struct cursor taken = {in->next, .left = size};
    in->next += size;
    in->left -= size;
    return taken;
}

/* The first delimiter needs no line break before it. */
static void read_start(struct multipart *multipart, struct cursor *in)
{
    const char *line = multipart->delimiter + CRLF_SIZE;
    if (in->left >= strlen(line)) {
        bool is_there = memcmp(in->next, line, strlen(line)) == 0;
        take(in, is_there ? strlen(line) : 0);
        multipart->place = is_there ? MULTIPART_AT_HEADERS : MULTIPART_IN_PREAMBLE;
    }
}

/* Holds back what may be the start of a delimiter, and one whose next two bytes are not there. */
static bool read_content(struct multipart *multipart, struct cursor *in, struct error *err)
{
    size_t length = strlen(multipart->delimiter);
    const uint8_t *found = memmem(in->next, in->left, multipart->delimiter, length);
    size_t size = found ? (size_t)(found - in->next) : in->left - MIN(in->left, length - 1);
    bool is_part = multipart->place == MULTIPART_IN_PART;
    multipart->data = take(in, size);
    if (is_part && size > 0) {
        multipart->news = MULTIPART_DATA;
    } else if (found && in->left >= length + 2) {
        take(in, length);
        if (memcmp(in->next, "--", 2) != 0 && !strchr("\r \t", *in->next ?: '?')) {
            return error_set(err, ERROR_INVALID, "the form's boundary occurs inside a part");
        }
        multipart->news = is_part ? MULTIPART_PART_END : MULTIPART_HUNGRY;
        multipart->place = MULTIPART_AT_HEADERS;
    }
    return true;
}

static void read_disposition(struct multipart *multipart, struct cursor headers)
{
    static const char name[] = "Content-Disposition:";
    g_autofree char *text = g_strndup((const char *)headers.next, headers.left);
    g_auto(GStrv) lines = g_strsplit(text, CRLF, -1);
    char **line = lines;
    while (*line && g_ascii_strncasecmp(*line, name, strlen(name)) != 0) {
        line++;
    }
    g_free(multipart->name);
    g_free(multipart->filename);
    multipart->name = find_parameter(*line ?: "", "name");
    multipart->filename = find_parameter(*line ?: "", "filename");
}

/* From the end of a delimiter. */
static bool read_headers(struct multipart *multipart, struct cursor *in, struct error *err)
{
    if (in->left >= 2 && memcmp(in->next, "--", 2) == 0) {
        multipart->news = MULTIPART_END;
        return true;
    }
    const uint8_t *end = memmem(in->next, MIN(in->left, MULTIPART_HEADERS_MAX), CRLF CRLF, 4);
    if (!end) {
        return in->left < MULTIPART_HEADERS_MAX ||
               error_set(err, ERROR_TOO_LARGE, "a part's headers are longer than %zu bytes",
                         MULTIPART_HEADERS_MAX);
    }
    struct cursor headers = take(in, (size_t)(end - in->next) + 4);
    if (memchr(headers.next, '\0', headers.left)) {
        return error_set(err, ERROR_INVALID, "a part's headers hold a zero byte");
    }
    read_disposition(multipart, headers);
    multipart->news = MULTIPART_PART;
    multipart->place = MULTIPART_IN_PART;
    return true;
}

bool multipart_next(struct multipart *multipart, struct cursor *in, struct error *err)
{
    multipart->news = MULTIPART_HUNGRY;
    if (multipart->place == MULTIPART_AT_START) {
        read_start(multipart, in);
    }
    bool is_content =
        multipart->place == MULTIPART_IN_PREAMBLE || multipart->place == MULTIPART_IN_PART;
    if (is_content && !read_content(multipart, in, err)) {
        return false;
    }
    return multipart->place != MULTIPART_AT_HEADERS || multipart->news != MULTIPART_HUNGRY ||
           read_headers(multipart, in, err);
}
