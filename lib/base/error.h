/* Errors that gather context on their way up. Only the top of a call chain logs or prints one. */
#pragma once

#include <stdbool.h>

/* The kind decides the HTTP status, and whether trying again can help. */
enum error_kind {
    ERROR_INVALID = 1,  /* the input is wrong */
    ERROR_TOO_LARGE,    /* the input is past a stated limit */
    ERROR_UNAUTHORIZED, /* the credentials are missing or wrong */
    ERROR_FORBIDDEN,    /* the key or the project does not allow it */
    ERROR_OVER_QUOTA,   /* the project has used up a quota: try later */
    ERROR_NOT_FOUND,    /* the thing named does not exist */
    ERROR_CONFLICT,     /* the input contradicts what is stored */
    ERROR_UNAVAILABLE,  /* a service is down or busy: try again */
    ERROR_SYSTEM,       /* mayfly or its host failed */
};

/* Lives on the caller's stack: nothing to free. Its text is UTF-8, and is cut to fit. */
struct error {
    enum error_kind kind;
    int errnum;        /* the errno behind it, or 0 */
    char field[160];   /* the path of the field at fault, as "limits.memory", or "" */
    char message[600]; /* "start job 7f3a: open pids.max: Permission denied" */
};

#define PRINTF_LIKE(position) __attribute__((format(printf, position, (position) + 1)))

/*
 * Each of these returns false, so that a function can fail with `return error_set(...)`. They are
 * macros so that compilers and analysers can see that.
 */
#define error_set(err, kind, ...) (error_record(err, kind, __VA_ARGS__), error_false())

/* An ERROR_SYSTEM whose message ends with the text of the current errno. */
#define error_from_errno(err, ...) (error_record_errno(err, __VA_ARGS__), error_false())

/* Puts "context: " in front of the message. */
#define error_wrap(err, ...) (error_record_context(err, __VA_ARGS__), error_false())

/* Puts one step in front of the field's path: a name, or an index written as "[3]". */
#define error_in_field(err, ...) (error_record_field(err, __VA_ARGS__), error_false())

static inline bool error_false(void)
{
    return false;
}

PRINTF_LIKE(3) void error_record(struct error *err, enum error_kind kind, const char *format, ...);
PRINTF_LIKE(2) void error_record_errno(struct error *err, const char *format, ...);
PRINTF_LIKE(2) void error_record_context(struct error *err, const char *format, ...);
PRINTF_LIKE(2) void error_record_field(struct error *err, const char *format, ...);

/* The kind's name in the API: "invalid", "too_large", "not_found" and so on. */
const char *error_code(enum error_kind kind);
