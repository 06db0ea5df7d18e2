#include <string.h>

#include "cli/commands.h"
#include "cli/listing.h"
#include "cli/member.h"
#include "cli/report.h"
#include "cli/terminal.h"
#include "lib/base/cleanup.h"
#include "lib/base/units.h"

#define READ_BYTES (64 * KIB)
#define LONGEST_LINE (4 * MIB)
#define SILENCE_MS MINUTE_MS /* the server speaks at least every 20 s */

struct follower {
    gboolean as_json;
    char *last_id;
    char *coming_id; /* counts once its event is whole */
    struct api_outage outage;
};

static void print_event(const struct follower *follower, const char *text)
{
    json_auto_t *event = json_loads(text, JSON_ALLOW_NUL, NULL);
    const json_t *data = json_object_get(event, "data");
    if (!data) {
        cli_note("%s", member_text(event, "message"));
    } else if (follower->as_json) {
        json_object_set_new(event, "id", json_string(follower->coming_id));
        terminal_json(event);
    } else {
        const char *detail = *member_text(data, "reason") ? "reason" : "message";
        g_autofree char *progress = report_progress(data);
        g_autofree char *line = g_strdup_printf(
            "%s  %-18s  %s  %s", member_text(event, "timestamp"), member_text(event, "type"),
            member_text(data, "id"), *progress ? progress : member_text(data, detail));
        terminal_line("%s", g_strchomp(line));
    }
}

static void take_line(struct follower *follower, const char *line)
{
    if (g_str_has_prefix(line, "id: ")) {
        g_free(follower->coming_id);
        follower->coming_id = g_strdup(line + strlen("id: "));
    } else if (g_str_has_prefix(line, "data: ")) {
        print_event(follower, line + strlen("data: "));
    } else if (!*line && follower->coming_id) {
        g_free(follower->last_id);
        follower->last_id = g_steal_pointer(&follower->coming_id);
    }
}

/* It only ends with a failure. */
static void follow(struct api *api, struct follower *follower, struct error *err)
{
    g_autoptr(GString) path = g_string_new("/v1/events?after=");
    g_string_append_uri_escaped(path, follower->last_id ?: "", NULL, false);
    g_clear_pointer(&follower->coming_id, g_free);
    struct http_client *client =
        api_start(api, &(struct http_call){"GET", path->str, .silence_ms = SILENCE_MS}, err);
    g_autoptr(GString) text = g_string_new(NULL);
    g_autofree char *buffer = g_malloc(READ_BYTES);
    size_t got = 0;
    while (client && terminal_flush(err) &&
           http_client_read(client, buffer, READ_BYTES, &got, err)) {
        if (got == 0 || text->len > LONGEST_LINE) {
            error_record(err, ERROR_UNAVAILABLE, "the stream of events broke off");
            return;
        }
        follower->outage = (struct api_outage){0};
        char *line = g_string_append_len(text, buffer, (gssize)got)->str;
        for (char *end; (end = strchr(line, '\n')); line = end + 1) {
            *end = '\0';
            take_line(follower, line);
        }
        g_string_erase(text, 0, line - text->str);
    }
}

int command_events(int argc, char **argv)
{
    struct follower follower = {0};
    const GOptionEntry options[] = {
        OPTION_TEXT("after", 0, &follower.last_id, "ID",
                    "Start after this event, and not from now"),
        OPTION_JSON(&follower.as_json),
        {0},
    };
    const struct syntax syntax = {.summary = "Prints the project's events as they happen.",
                                  .options = options};
    bool is_understood = cli_parse(&syntax, &argc, argv);
    struct error err;
    CLEANUP(api_drop) struct api *api = is_understood ? api_new(&err) : NULL;
    for (bool goes_on = api; goes_on; goes_on = api_retry(api, &follower.outage, &err)) {
        follow(api, &follower, &err);
    }
    g_free(follower.last_id);
    g_free(follower.coming_id);
    return is_understood ? cli_fail(&err) : EXIT_USAGE;
}
