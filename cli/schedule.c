/* mayfly schedule */
#include "schemas/schedule.h"

#include "cli/listing.h"
#include "cli/member.h"
#include "cli/report.h"
#include "cli/schedule_files.h"
#include "cli/terminal.h"
#include "lib/base/cleanup.h"

#define MOST_TIMES 100000

static char *describe_outcome(const json_t *entry)
{
    const char *outcome = member_text(entry, "outcome");
    const char *last = member_text(entry, "last_scheduled_at");
    long long count = member_number(entry, "count");
    if (*member_text(entry, "state")) {
        return report_state(entry);
    }
    if (g_str_equal(last, member_text(entry, "scheduled_at"))) {
        return g_strdup(outcome);
    }
    return count > 0 ? g_strdup_printf("%s %lld, up to %s", outcome, count, last)
                     : g_strdup_printf("%s over %d, up to %s", outcome, CRON_MOST_COUNTED, last);
}

static char *describe_detail(const json_t *entry)
{
    bool is_manual = g_str_equal(member_text(entry, "outcome"), "manual");
    return g_strconcat(member_text(entry, "id"), member_text(entry, "message"),
                       is_manual ? ", by hand" : "", NULL);
}

static char *describe_next(const json_t *row)
{
    return g_strdup(json_is_true(json_object_get(row, "paused")) ? "paused"
                                                                 : member_text(row, "next_at"));
}

static char *describe_last(const json_t *row)
{
    const char *problem = member_text(row, "problem");
    return *problem ? g_strconcat("trying again: ", problem, NULL)
                    : describe_outcome(json_object_get(row, "last"));
}

static void print_history(const json_t *schedule)
{
    static const struct column columns[] = {{"SCHEDULED", .member = "scheduled_at"},
                                            {"OUTCOME", .describe = describe_outcome},
                                            {"RUN OR CAUSE", .describe = describe_detail},
                                            {0}};
    columns_print(columns, json_object_get(schedule, "history"));
}

static void print_schedule(const struct noun *noun, json_t *schedule)
{
    noun_print_row(noun, schedule);
    terminal_line("%s", "");
    terminal_line("overlap:  %s", member_text(schedule, "overlap"));
    terminal_line("catch_up: %s", member_text(schedule, "catch_up"));
    const json_t *work = json_object_get(schedule, "job") ?: json_object_get(schedule, "pipeline");
    if (work) {
        g_autofree char *text = json_dumps(work, 0);
        terminal_line("runs:     %s", text);
    }
    if (*member_text(schedule, "waiting_since")) {
        terminal_line("waiting:  the ticks since %s", member_text(schedule, "waiting_since"));
    }
    const json_t *next = json_object_get(schedule, "next");
    for (size_t i = 0; i < json_array_size(next); i++) {
        terminal_line("%-10s%s",
                      i ? "" : "next:", json_string_value(json_array_get(next, i)) ?: "");
    }
}

static int look_up(const struct noun *noun, int argc, char **argv)
{
    bool is_history = g_str_has_suffix(argv[0], "history");
    gboolean as_json = false;
    const struct syntax syntax = {"NAME",
                                  is_history ? "Shows what became of a schedule's latest ticks."
                                             : "Shows a schedule and its next times.",
                                  (const GOptionEntry[]){OPTION_JSON(&as_json), {0}},
                                  .min_operands = 1, .max_operands = 1};
    if (!cli_parse(&syntax, &argc, argv)) {
        return EXIT_USAGE;
    }
    struct error err;
    g_autofree char *path = noun_path(noun, argv[1], &err);
    CLEANUP(api_reply_clear) struct api_reply reply = {0};
    if (!path || !verb_call("GET", path, NULL, &reply, &err)) {
        return cli_fail(&err);
    }
    json_auto_t *history = json_pack("{sO?}", "history", json_object_get(reply.json, "history"));
    if (as_json) {
        terminal_json(is_history ? history : reply.json);
    } else if (is_history) {
        print_history(reply.json);
    } else {
        print_schedule(noun, reply.json);
    }
    return EXIT_SUCCESS;
}

static bool start_run(struct api *api, const struct noun *noun, const char *name, const char *at,
                      struct api_reply *reply, struct error *err)
{
    g_autofree char *own = noun_path(noun, name, err);
    if (!own) {
        return false;
    }
    /* The time makes the id, so a request that is repeated starts no second run. */
    g_autoptr(GString) query = g_string_new(NULL);
    listing_filter(query, "at", at ?: clock_format(clock_wall_ms()).text);
    g_autofree char *path = g_strconcat(own, "/run?", query->str + strlen("&"), NULL);
    return api_call_patiently(api, "POST", path, NULL, reply, err);
}

static int run(const struct noun *noun, int argc, char **argv)
{
    gboolean as_json = false, waits = false;
    g_autofree char *at = NULL;
    const GOptionEntry options[] = {
        OPTION_TEXT("at", 0, &at, "TIME", "Its scheduled time, say a missed tick's (now)"),
        OPTION_FLAG("wait", 'w', &waits, "Wait, show the result, and exit with its status"),
        OPTION_JSON(&as_json),
        {0},
    };
    const struct syntax syntax = {"NAME", "Starts a run now, even if paused, and prints its id.",
                                  options, .min_operands = 1, .max_operands = 1};
    if (!cli_parse(&syntax, &argc, argv)) {
        return EXIT_USAGE;
    }
    struct error err;
    CLEANUP(api_drop) struct api *api = api_new(&err);
    CLEANUP(api_reply_clear) struct api_reply reply = {0};
    if (!api || !start_run(api, noun, argv[1], at, &reply, &err)) {
        return cli_fail(&err);
    }
    g_autofree char *id = g_strdup(member_text(reply.json, "id"));
    if (waits) {
        char *words[] = {"wait", id, as_json ? "--json" : NULL, NULL};
        return command_wait((int)g_strv_length(words), words);
    }
    if (as_json) {
        terminal_json(reply.json);
    } else {
        terminal_line("%s", id);
    }
    return EXIT_SUCCESS;
}

struct outlook {
    GTimeZone *zone;
    int64_t from_ms, count;
    gboolean as_json;
};

static void print_times(const struct cron *cron, struct outlook outlook)
{
    json_auto_t *times = json_array();
    int64_t tick_ms = outlook.from_ms;
    while (outlook.count-- > 0 && (tick_ms = cron_next(cron, outlook.zone, tick_ms))) {
        g_autoptr(GDateTime) utc = g_date_time_new_from_unix_utc(tick_ms / SECOND_MS);
        g_autoptr(GDateTime) local = utc ? g_date_time_to_timezone(utc, outlook.zone) : NULL;
        if (!local) {
            break; /* The year 9999 is over. */
        }
        g_autofree char *text =
            g_date_time_format(local, outlook.as_json ? "%FT%T%:z" : "%a %F %T %Z");
        if (outlook.as_json) {
            json_array_append_new(
                times, json_pack("{ss ss}", "utc", cron_format(tick_ms).text, "local", text));
        } else {
            terminal_line("%s  %s", cron_format(tick_ms).text, text);
        }
    }
    if (outlook.as_json) {
        json_auto_t *answer = json_pack("{sO}", "times", times);
        terminal_json(answer);
    }
}

static int print_each(char **expressions, struct outlook outlook)
{
    for (char **text = expressions; *text; text++) {
        struct cron cron;
        struct error err;
        if (!cron_parse(*text, &cron, &err)) {
            cli_note("\"%.80s\": %s", *text, err.message);
            return EXIT_USAGE;
        }
        if (text > expressions && !outlook.as_json) {
            terminal_line("%s", "");
        }
        print_times(&cron, outlook);
    }
    return EXIT_SUCCESS;
}

static int next(const struct noun *noun, int argc, char **argv)
{
    (void)noun;
    struct outlook outlook = {.from_ms = clock_wall_ms()};
    g_autofree char *zone_name = NULL, *from = NULL, *count = NULL;
    const GOptionEntry options[] = {
        OPTION_TEXT("timezone", 0, &zone_name, "ZONE", "Such as Europe/Berlin (UTC)"),
        OPTION_TEXT("from", 0, &from, "TIME", "Start after this, as 2027-03-14T07:00:00Z (now)"),
        OPTION_TEXT("count", 'n', &count, "N", "How many (5)"),
        OPTION_JSON(&outlook.as_json),
        {0},
    };
    const struct syntax syntax = {
        "'CRON'...",
        "Prints each expression's coming times, in UTC and by the zone's clocks.",
        options,
        .min_operands = 1,
        .max_operands = OPERANDS_ANY,
        .is_local = true};
    if (!cli_parse(&syntax, &argc, argv)) {
        return EXIT_USAGE;
    }
    struct error err;
    g_autoptr(GTimeZone) zone = outlook.zone = cron_zone_open(zone_name ?: "UTC", &err);
    if (!zone) {
        cli_note("--timezone: %s", err.message);
    } else if (from && !cron_read_time(from, &outlook.from_ms, &err)) {
        cli_note("--from: %s", err.message);
    } else if (!g_ascii_string_to_signed(count ?: "5", 10, 1, MOST_TIMES, &outlook.count, NULL)) {
        cli_note("--count: must be a whole number from 1 to %d", MOST_TIMES);
    } else {
        return print_each(argv + 1, outlook);
    }
    return EXIT_USAGE;
}

int command_schedule(int argc, char **argv)
{
    static const struct verb verbs[] = {
        {"apply", schedule_apply, "Make or change schedules, from files or a folder"},
        {"import", schedule_import, "Make them from a crontab"},
        {"list", verb_list, "List the schedules"},
        {"show", look_up, "Show one, with its next times"},
        {"history", look_up, "Show what became of its latest ticks"},
        {"next", next, "Print a cron expression's coming times; needs no server"},
        {"pause", verb_post, "Stop its ticks"},
        {"resume", verb_post, "Go on with its next tick"},
        {"run", run, "Start a run now"},
        {"rm", verb_remove, "Delete one. Its runs go on"},
        {0},
    };
    static const struct column columns[] = {
        {"SCHEDULE", .member = "name"},      {"CRON", .member = "cron"},
        {"TIMEZONE", .member = "timezone"},  {"NEXT", .describe = describe_next},
        {"LAST", .describe = describe_last}, {0},
    };
    static const struct noun noun = {"schedule", "Runs jobs and pipelines at set times.", verbs,
                                     &schedule_name_rule, columns};
    return noun_run(&noun, argc, argv);
}
