#include "cli/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli/terminal.h"
#include "lib/base/clock.h"
#include "lib/base/units.h"

#define QUIET_MS 500
#define REDRAW_MS 200
#define ERASE_LINE "\r\033[K"
#define BAR_CELLS 12

struct progress progress_start(const char *verb, const char *name, int64_t total)
{
    int64_t now_ms = clock_boot_ms();
    return (struct progress){
        .verb = verb,
        .name = name,
        .total = total,
        .started_ms = now_ms,
        .due_ms = isatty(STDERR_FILENO) ? now_ms + QUIET_MS : INT64_MAX,
    };
}

void progress_append_bar(GString *text, double fraction)
{
    g_autofree char *filled = g_strnfill((gsize)(CLAMP(fraction, 0, 1) * BAR_CELLS), '=');
    g_string_append_printf(text, "[%-*s] ", BAR_CELLS, filled);
}

struct screen progress_screen(void)
{
    struct winsize size = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    return (struct screen){size.ws_row ?: 24, size.ws_col ?: 80};
}

char *progress_fit(const char *line)
{
    char *clean = terminal_clean(line);
    int room = progress_screen().columns - 1;
    char *end = clean;
    while (*end && (room -= g_unichar_iswide(g_utf8_get_char(end)) ? 2 : 1) >= 0) {
        end = g_utf8_next_char(end);
    }
    *end = '\0';
    return clean;
}

static struct quantity put_in_words(const struct progress *progress, int64_t amount)
{
    struct quantity words = units_round_size(amount);
    if (progress->counts_jobs) {
        snprintf(words.text, sizeof words.text, "%" PRId64, amount);
    }
    return words;
}

static void draw(const struct progress *progress, int64_t elapsed_ms)
{
    g_autoptr(GString) line = g_string_new("");
    const char *slash = strrchr(progress->name, '/');
    g_string_printf(line, "%s %.20s: ", progress->verb,
                    slash && slash[1] ? slash + 1 : progress->name);
    if (progress->total > 0) {
        progress_append_bar(line, (double)progress->done / (double)progress->total);
    }
    g_string_append(line, put_in_words(progress, progress->done).text);
    if (progress->total > 0) {
        g_string_append_printf(line, " of %s", put_in_words(progress, progress->total).text);
    }
    g_string_append_printf(line, "%s, %s/s", progress->counts_jobs ? " jobs" : "",
                           put_in_words(progress, progress->done * SECOND_MS / elapsed_ms).text);
    g_autofree char *fitted = progress_fit(line->str);
    fprintf(stderr, ERASE_LINE "%s", fitted);
}

void progress_add(struct progress *progress, size_t amount)
{
    progress->done += (int64_t)amount;
    int64_t now_ms = clock_boot_ms();
    if (now_ms >= progress->due_ms) {
        draw(progress, now_ms - progress->started_ms);
        progress->due_ms = now_ms + REDRAW_MS;
        progress->drawn = true;
    }
}

void progress_clear(struct progress *progress)
{
    if (progress->drawn) {
        fputs(ERASE_LINE, stderr);
    }
    progress->drawn = false;
}
