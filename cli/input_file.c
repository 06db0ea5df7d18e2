#include "cli/input_file.h"

#include <fcntl.h>
#include <string.h>

#include "lib/base/cleanup.h"
#include "lib/base/fd.h"
#include "lib/base/units.h"

#define BLANKS " \t\r\n"
#define NO_BREAK_SPACE "\xC2\xA0"

const char *input_file_name(const char *path)
{
    return g_str_equal(path, "-") ? "standard input" : path;
}

int input_file_open(const char *path, struct error *err)
{
    int fd = g_str_equal(path, "-") ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                    : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        error_record_errno(err, "open");
    }
    return fd;
}

bool input_file_read(const char *path, int64_t limit, GString *bytes, struct error *err)
{
    AUTO_CLOSE int fd = input_file_open(path, err);
    if (fd < 0) {
        return false;
    }
    char piece[64 * KIB];
    for (size_t got = sizeof piece; got == sizeof piece;) {
        if (!fd_read_full(fd, piece, sizeof piece, &got, err)) {
            return false;
        }
        if ((int64_t)(bytes->len + got) > limit) {
            return error_set(err, ERROR_TOO_LARGE, "is larger than %s",
                             units_format_size(limit).text);
        }
        g_string_append_len(bytes, piece, (gssize)got);
    }
    return true;
}

bool input_file_check_text(GString *text, struct error *err)
{
    const char *fault;
    if (!g_utf8_validate_len(text->str, text->len, &fault)) {
        size_t line = 1;
        for (const char *at = text->str; at < fault; at++) {
            line += *at == '\n';
        }
        return error_set(err, ERROR_INVALID, "line %zu: not UTF-8 text; save the file as UTF-8",
                         line);
    }
    if (g_str_has_prefix(text->str, BYTE_ORDER_MARK)) {
        g_string_erase(text, 0, (gssize)strlen(BYTE_ORDER_MARK));
    }
    return true;
}

bool input_file_read_text(const char *path, int64_t limit, GString *text, struct error *err)
{
    return input_file_read(path, limit, text, err) && input_file_check_text(text, err);
}

bool input_file_has_extension(const char *name, const char *one, const char *other)
{
    const char *dot = strrchr(name, '.') ?: "";
    return g_ascii_strcasecmp(dot, one) == 0 || (other && g_ascii_strcasecmp(dot, other) == 0);
}

static bool is_json(const char *name, const char *text)
{
    if (input_file_has_extension(name, ".yaml", ".yml")) {
        return false;
    }
    /* YAML can start with brackets too, but rarely with a quoted key. */
    const char *start = text + strspn(text, BLANKS);
    return (*start != '"' && start[strspn(start, "[{" BLANKS)] == '"') ||
           input_file_has_extension(name, ".json", ".jsonl");
}

void input_file_hint(const char *text, enum typing typing, struct error *err)
{
    if (typing == TYPING_LOOSE &&
        (strstr(text, ":" NO_BREAK_SPACE) || strstr(text, "\n" NO_BREAK_SPACE))) {
        g_strlcat(err->message, "; the file has a no-break space (U+00A0) in place of a space",
                  sizeof err->message);
    }
}

json_t *input_file_parse(const char *name, const GString *text, enum typing *typing,
                         struct error *err)
{
    *typing = is_json(name, text->str) ? TYPING_STRICT : TYPING_LOOSE;
    if (*typing == TYPING_STRICT) {
        return document_from_json(text->str, text->len, err);
    }
    json_t *document = document_from_yaml(text->str, text->len, err);
    if (!document) {
        input_file_hint(text->str, *typing, err);
    }
    return document;
}
