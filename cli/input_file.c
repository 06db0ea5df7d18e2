#include "cli/input_file.h"

#include <fcntl.h>
#include <string.h>

#include "lib/base/cleanup.h"
#include "lib/base/fd.h"
#include "lib/base/units.h"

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
