#include "dispatcher/e2b/journal.h"

#include "lib/base/clock.h"
#include "lib/loop/alarm.h"
#include "state/builds.h"

#define MOST_QUOTED_LINES 10000
#define MOST_QUOTED_BYTES MIB
#define LONGEST_LINE_BYTES 4096
#define LINES_PER_WRITE 500

struct journal {
    struct services *services;
    char *project, *id;
    struct alarm *alarm;
    GString *partial; /* a quoted line that has not ended */
    size_t quoted_lines, quoted_bytes;

    json_t *unwritten;
    size_t written, in_flight; /* lines */
    int64_t renewed_ms;
    bool is_writing, is_lost;

    enum build_status status, status_in_flight;
    json_t *reason;
};

int64_t journal_lease_ms(const struct services *services)
{
    return services->settings->worker.lease_ms;
}

static void journal_free(struct journal *journal)
{
    journal->services->open_calls--;
    alarm_free(journal->alarm);
    g_string_free(journal->partial, true);
    json_decref(journal->unwritten);
    json_decref(journal->reason);
    g_free(journal->project);
    g_free(journal->id);
    g_free(journal);
}

static void on_written(void *context, json_t *note, const struct error *err)
{
    (void)note;
    struct journal *journal = context;
    int64_t lease_ms = journal_lease_ms(journal->services);
    journal->is_writing = false;
    if (err) {
        journal->is_lost = err->kind != ERROR_UNAVAILABLE || journal->services->is_stopping ||
                           clock_boot_ms() > journal->renewed_ms + lease_ms;
    } else {
        journal->renewed_ms = clock_boot_ms();
        for (; journal->in_flight > 0; journal->in_flight--, journal->written++) {
            json_array_remove(journal->unwritten, 0);
        }
    }
    bool is_closed = journal->status != BUILD_BUILDING;
    if (is_closed && (journal->is_lost || (!err && journal->status_in_flight != BUILD_BUILDING))) {
        journal_free(journal);
    } else if (!journal->is_lost) {
        bool has_more = !err && (is_closed || json_array_size(journal->unwritten) > 0);
        alarm_set(journal->alarm, has_more ? 0 : lease_ms / 5);
    }
}

static void write_out(void *context)
{
    struct journal *journal = context;
    json_auto_t *lines = json_array();
    journal->in_flight = MIN(json_array_size(journal->unwritten), LINES_PER_WRITE);
    for (size_t i = 0; i < journal->in_flight; i++) {
        json_array_append(lines, json_array_get(journal->unwritten, i));
    }
    bool is_last = journal->status != BUILD_BUILDING &&
                   journal->in_flight == json_array_size(journal->unwritten);
    journal->status_in_flight = is_last ? journal->status : BUILD_BUILDING;
    journal->is_writing = true;
    struct build_change change = {journal->project,
                                  journal->id,
                                  BUILD_BUILDING,
                                  journal->status_in_flight,
                                  is_last ? 0 : journal_lease_ms(journal->services),
                                  is_last ? journal->reason : NULL,
                                  journal->written,
                                  lines};
    state_build_change(journal->services->state, &change, on_written, journal);
}

struct journal *journal_new(struct services *services, const char *project, const char *id)
{
    struct journal *journal = g_new(struct journal, 1);
    *journal = (struct journal){services,
                                g_strdup(project),
                                g_strdup(id),
                                alarm_new(services->base, write_out, journal),
                                g_string_new(""),
                                .unwritten = json_array(),
                                .renewed_ms = clock_boot_ms(),
                                .status = BUILD_BUILDING};
    services->open_calls++;
    alarm_set(journal->alarm, 0);
    return journal;
}

static void write_soon(struct journal *journal)
{
    if (!journal->is_writing && !journal->is_lost) {
        alarm_set(journal->alarm, 0);
    }
}

static void add_line(struct journal *journal, const char *level, const char *text, gssize size)
{
    g_autofree char *valid = g_utf8_make_valid(text, size);
    json_array_append_new(journal->unwritten,
                          json_pack("{ss ss ss}", "timestamp", clock_format(clock_wall_ms()).text,
                                    "level", level, "message", valid));
    write_soon(journal);
}

static bool has_room(const struct journal *journal)
{
    return journal->quoted_lines < MOST_QUOTED_LINES && journal->quoted_bytes < MOST_QUOTED_BYTES;
}

static void end_quoted_line(struct journal *journal)
{
    GString *line = journal->partial;
    if (line->len == 0) {
        return;
    }
    add_line(journal, "info", line->str, (gssize)line->len);
    journal->quoted_lines++;
    journal->quoted_bytes += line->len;
    g_string_truncate(line, 0);
    if (!has_room(journal)) {
        add_line(journal, "warn", "this log is full; the steps' jobs have the rest", -1);
    }
}

void journal_quote(struct journal *journal, const char *data, size_t size)
{
    for (size_t i = 0; i < size && has_room(journal); i++) {
        bool is_break = data[i] == '\n' || data[i] == '\r';
        if (!is_break) {
            g_string_append_c(journal->partial, data[i]);
        }
        if (is_break || journal->partial->len == LONGEST_LINE_BYTES) {
            end_quoted_line(journal);
        }
    }
}

void journal_say(struct journal *journal, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    end_quoted_line(journal);
    add_line(journal, "info", text, -1);
}

bool journal_is_lost(const struct journal *journal)
{
    return journal->is_lost;
}

void journal_close(struct journal *journal, const char *step, const struct error *err)
{
    end_quoted_line(journal);
    if (err) {
        g_autofree char *message = g_utf8_make_valid(err->message, -1);
        add_line(journal, "error", message, -1);
        journal->reason = json_pack("{ss ss}", "message", message, "step", step);
    }
    journal->status = err ? BUILD_ERROR : BUILD_READY;
    if (journal->is_lost) {
        journal_free(journal);
    } else {
        write_soon(journal);
    }
}
