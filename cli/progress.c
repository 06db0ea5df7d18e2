#include "cli/progress.h"

#include <glib.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/terminal.h"
#include "lib/base/clock.h"
#include "lib/base/units.h"

#define QUIET_MS 500
#define REDRAW_MS 200
#define ERASE_LINE "\r\033[K"

struct progress progress_start(const char *verb, const char *name, int64_t total_bytes)
{
    int64_t now_ms = clock_boot_ms();
    return (struct progress){
        .verb = verb,
        .name = name,
        .total_bytes = total_bytes,
        .started_ms = now_ms,
        .due_ms = isatty(STDERR_FILENO) ? now_ms + QUIET_MS : INT64_MAX,
    };
}

static void draw(const struct progress *progress, int64_t elapsed_ms)
{
    /* A line that wraps cannot be erased, so the name is cut short. */
    g_autofree char *start = g_strndup(progress->name, 28);
    g_autofree char *name = terminal_clean(start);
    g_autoptr(GString) amount = g_string_new(units_round_size(progress->done_bytes).text);
    if (progress->total_bytes > 0) {
        g_string_append_printf(amount, " of %s (%.0f%%)",
                               units_round_size(progress->total_bytes).text,
                               100 * (double)progress->done_bytes / (double)progress->total_bytes);
    }
    fprintf(stderr, ERASE_LINE "%s %s: %s, %s/s", progress->verb, name, amount->str,
            units_round_size(progress->done_bytes * SECOND_MS / elapsed_ms).text);
}

void progress_add(struct progress *progress, size_t bytes)
{
    progress->done_bytes += (int64_t)bytes;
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
