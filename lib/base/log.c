#include "lib/base/log.h"

#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "lib/base/clock.h"

/* As they are written. With these, a line fits what a pipe takes in one piece. */
#define MESSAGE_BYTES 1536
#define FIELD_BYTES 192

#define REPLACEMENT_CHARACTER 0xfffd

const char *const log_level_names[] = {"debug", "info", "warning", "error", NULL};
const char *const log_format_names[] = {"text", "json", NULL};

static struct log_options options = {.level = LOG_LEVEL_INFO};

void log_configure(struct log_options given)
{
    options = given;
}

struct line {
    char text[PIPE_BUF];
    size_t size;
};

static void put_bytes(struct line *line, const char *bytes, size_t size)
{
    memcpy(line->text + line->size, bytes, size);
    line->size += size;
}

static void put(struct line *line, const char *text)
{
    put_bytes(line, text, strlen(text));
}

/* Reads one character, and returns its length. A byte that starts none is read as U+FFFD. */
static size_t read_utf8(const unsigned char *bytes, uint32_t *code)
{
    static const uint32_t least[] = {0, 0x80, 0x80, 0x800, 0x10000};
    size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : bytes[0] >= 0xc0 ? 2 : 1;
    size_t taken = 1;
    *code = length == 1 ? bytes[0] : bytes[0] & (0xffU >> length);
    for (; taken < length && (bytes[taken] & 0xc0) == 0x80; taken++) {
        *code = *code << 6 | (bytes[taken] & 0x3fU);
    }
    bool is_scalar = *code <= 0x10ffff && (*code < 0xd800 || *code > 0xdfff);
    if (length == 1 ? *code < least[1] : taken == length && *code >= least[length] && is_scalar) {
        return length;
    }
    *code = REPLACEMENT_CHARACTER;
    return 1;
}

/* Controls, and what else breaks a line or turns it around on a screen. */
static bool is_unsafe(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code <= 0x9f) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069) || code == REPLACEMENT_CHARACTER;
}

/* As a JSON string, which readers of key=value take too. */
static void put_quoted(struct line *line, const char *text, size_t most_bytes)
{
    size_t end = line->size + most_bytes;
    put(line, "\"");
    while (*text && line->size < end) {
        uint32_t code;
        size_t length = read_utf8((const unsigned char *)text, &code);
        if (is_unsafe(code)) {
            char escape[sizeof "\\u10ffff00"];
            snprintf(escape, sizeof escape, "\\u%04" PRIx32, code);
            put(line, escape);
        } else {
            put(line, code == '"' || code == '\\' ? "\\" : "");
            put_bytes(line, text, length);
        }
        text += length;
    }
    put(line, "\"");
}

static void put_name(struct line *line, const char *name)
{
    bool is_json = options.format == LOG_FORMAT_JSON;
    put(line, line->size == 0 ? (is_json ? "{\"" : "") : is_json ? ",\"" : " ");
    put(line, name);
    put(line, is_json ? "\":" : "=");
}

static bool is_word(const char *text)
{
    size_t length = 0;
    while (text[length] > ' ' && text[length] <= '~' && !strchr("\"\\=", text[length])) {
        length++;
    }
    return text[length] == '\0' && length <= FIELD_BYTES;
}

static void put_text(struct line *line, const char *name, const char *text)
{
    if (!text || !*text) {
        return;
    }
    put_name(line, name);
    if (options.format == LOG_FORMAT_TEXT && is_word(text)) {
        put(line, text);
    } else {
        put_quoted(line, text, FIELD_BYTES);
    }
}

static void put_number(struct line *line, const char *name, int64_t number)
{
    if (number != 0) {
        char digits[24];
        snprintf(digits, sizeof digits, "%" PRId64, number);
        put_name(line, name);
        put(line, digits);
    }
}

static void put_fields(struct line *line, const struct log_fields *fields)
{
    put_text(line, "project", fields->project);
    put_text(line, "job", fields->job);
    put_number(line, "attempt", fields->attempt);
    put_text(line, "pipeline", fields->pipeline);
    put_text(line, "schedule", fields->schedule);
    put_text(line, "sandbox", fields->sandbox);
    put_text(line, "webhook", fields->webhook);
    put_text(line, "outcome", fields->outcome);
    put_text(line, "reason", fields->reason);
    put_number(line, "exit_code", fields->exit_code);
    put_number(line, "waited_ms", fields->waited_ms);
    put_number(line, "took_ms", fields->took_ms);
    put_text(line, "trace_id", fields->trace_id);
}

void log_about(enum log_level level, const struct log_fields *fields, const char *format, ...)
{
    if (level < options.level) {
        return;
    }
    char message[MESSAGE_BYTES];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);

    struct line line = {.size = 0};
    put_text(&line, "time", clock_format(clock_wall_ms()).text);
    put_text(&line, "level", log_level_names[level]);
    put_text(&line, "role", options.role);
    put_name(&line, "msg");
    put_quoted(&line, message, MESSAGE_BYTES);
    put_fields(&line, fields ?: &(struct log_fields){0});
    put(&line, options.format == LOG_FORMAT_JSON ? "}\n" : "\n");
    fwrite(line.text, 1, line.size, stderr);
}
