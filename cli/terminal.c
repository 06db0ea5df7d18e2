#include "cli/terminal.h"

#include <signal.h>
#include <stdio.h>

#include "cli/commands.h"
#include "lib/base/cleanup.h"

static bool is_control(gunichar c)
{
    bool breaks_or_reorders = (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
    return g_unichar_iscntrl(c) || breaks_or_reorders;
}

char *terminal_clean(const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    GString *clean = g_string_new("");
    for (const char *at = valid; *at; at = g_utf8_next_char(at)) {
        gunichar c = g_utf8_get_char(at);
        g_string_append_unichar(clean, c == '\t' ? ' ' : is_control(c) ? '?' : c);
    }
    return g_string_free(clean, false);
}

G_GNUC_PRINTF(3, 0)
static void print_clean(FILE *to, const char *prefix, const char *format, va_list args)
{
    g_autofree char *text = g_strdup_vprintf(format, args);
    g_autofree char *clean = terminal_clean(text);
    fprintf(to, "%s%s\n", prefix, clean);
}

void terminal_line(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    print_clean(stdout, "", format, args);
    va_end(args);
}

void cli_note(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    print_clean(stderr, "mayfly: ", format, args);
    va_end(args);
}

int cli_fail(const struct error *err)
{
    cli_note("%s", err->message);
    return EXIT_FAILURE;
}

void terminal_json(const json_t *value)
{
    AUTO_FREE char *text = json_dumps(value, JSON_COMPACT);
    puts(text);
}

bool terminal_end_if_unread(const struct error *err)
{
    if (err->errnum == EPIPE) {
        signal(SIGPIPE, SIG_DFL);
        raise(SIGPIPE);
    }
    return false;
}

bool terminal_flush(struct error *err)
{
    if (fflush(stdout) == 0 && !ferror(stdout)) {
        return true;
    }
    error_record_errno(err, "write to standard output");
    clearerr(stdout);
    return terminal_end_if_unread(err);
}
