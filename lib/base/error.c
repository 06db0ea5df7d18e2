#include "lib/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void append(char *text, size_t size, const char *more)
{
    size_t used = strlen(text);
    size_t length = strnlen(more, size - used - 1);
    memcpy(text + used, more, length);
    text[used + length] = '\0';
}

/* The length of the UTF-8 character at `text`, or 0 if none starts there. */
static size_t character_length(const unsigned char *text)
{
    static const unsigned long least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    if (*text < 0xc0 || *text >= 0xf8) {
        return *text < 0x80;
    }
    size_t length = *text < 0xe0 ? 2 : *text < 0xf0 ? 3 : 4;
    unsigned long code = *text & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80) {
            return 0;
        }
        code = code << 6 | (text[i] & 0x3fU);
    }
    bool surrogate = code >= 0xd800 && code < 0xe000;
    return code >= least[length] && code <= 0x10ffff && !surrogate ? length : 0;
}

/* Errors travel in JSON, which cannot hold half a character or a file name's stray bytes. */
static void mend(char *text)
{
    while (*text != '\0') {
        size_t length = character_length((unsigned char *)text);
        if (length == 0) {
            *text = '?';
        }
        text += length;
    }
}

void error_record(struct error *err, enum error_kind kind, const char *format, ...)
{
    /* Built aside, since an argument may point into `err`. */
    struct error fresh = {.kind = kind};
    va_list args;
    va_start(args, format);
    vsnprintf(fresh.message, sizeof fresh.message, format, args);
    va_end(args);
    mend(fresh.message);
    *err = fresh;
}

void error_record_errno(struct error *err, const char *format, ...)
{
    struct error fresh = {.kind = ERROR_SYSTEM, .errnum = errno};
    va_list args;
    va_start(args, format);
    vsnprintf(fresh.message, sizeof fresh.message, format, args);
    va_end(args);
    append(fresh.message, sizeof fresh.message, ": ");
    append(fresh.message, sizeof fresh.message, strerror(fresh.errnum));
    mend(fresh.message);
    *err = fresh;
}

void error_record_context(struct error *err, const char *format, ...)
{
    char message[sizeof err->message];
    va_list args;
    va_start(args, format);
    /* Half the room at most, so that a long context cannot push the cause out. */
    vsnprintf(message, sizeof message / 2, format, args);
    va_end(args);
    append(message, sizeof message, ": ");
    append(message, sizeof message, err->message);
    mend(message);
    memcpy(err->message, message, strlen(message) + 1);
}

void error_record_field(struct error *err, const char *format, ...)
{
    char path[sizeof err->field];
    va_list args;
    va_start(args, format);
    vsnprintf(path, sizeof path, format, args);
    va_end(args);
    if (err->field[0] != '\0' && err->field[0] != '[') {
        append(path, sizeof path, ".");
    }
    append(path, sizeof path, err->field);
    mend(path);
    memcpy(err->field, path, strlen(path) + 1);
}

const char *error_code(enum error_kind kind)
{
    static const char *const codes[] = {
        [ERROR_INVALID] = "invalid",           [ERROR_TOO_LARGE] = "too_large",
        [ERROR_UNAUTHORIZED] = "unauthorized", [ERROR_NOT_FOUND] = "not_found",
        [ERROR_CONFLICT] = "conflict",         [ERROR_UNAVAILABLE] = "unavailable",
        [ERROR_SYSTEM] = "internal",           [ERROR_FORBIDDEN] = "forbidden",
        [ERROR_OVER_QUOTA] = "over_quota",
    };
    return codes[kind];
}
