#include "state/events.h"

#include <string.h>

#include "lib/base/clock.h"
#include "schemas/event.h"
#include "schemas/url.h"
#include "state/lookup.h"
#include "state/scripts.h"

const char *const hook_state_names[] = {"pending", "delivered", "failed", NULL};

static const char *text_at(const struct redis_reply *list, size_t index)
{
    return redis_text(redis_at(list, index));
}

static int64_t number_at(const struct redis_reply *list, size_t index)
{
    return redis_number(redis_at(list, index));
}

static json_t *time_of(int64_t ms)
{
    return ms > 0 ? json_string(clock_format(ms).text) : json_null();
}

static char *format_job(const struct redis_reply *view, bool with_result, struct error *err)
{
    CLEANUP(stored_job_clear) struct stored_job job = {0};
    if (!stored_job_read(&job, view, "", err)) {
        return NULL;
    }
    if (with_result) {
        return g_string_free(event_format_result(&job.result, NULL), false);
    }
    json_auto_t *summary = table_write(&summary_table, &job.result.summary, json_object());
    return json_dumps(summary, JSON_COMPACT);
}

static char *format_payload(const struct redis_reply *text, struct error *err)
{
    json_auto_t *data = document_from_json(redis_text(text), redis_size(text), err);
    const char *name;
    json_t *value;
    json_object_foreach (data, name, value) {
        if (json_is_integer(value) && g_str_has_suffix(name, "_at")) {
            json_object_set_new(data, name, time_of(json_integer_value(value)));
        }
    }
    return data ? json_dumps(data, JSON_COMPACT | JSON_SORT_KEYS | JSON_REAL_PRECISION(14)) : NULL;
}

const char *stored_event_type(const struct redis_reply *event)
{
    return text_at(event, 0);
}

GString *stored_event_format(const char *project, const struct redis_reply *event, bool with_result,
                             struct error *err)
{
    const struct redis_reply *body = redis_at(event, 2);
    g_autofree char *data =
        redis_count(body) > 0 ? format_job(body, with_result, err) : format_payload(body, err);
    return data
               ? event_format_envelope(project, stored_event_type(event), number_at(event, 1), data)
               : NULL;
}

bool event_id_parse(const char *text, struct event_id *id)
{
    /* Few enough digits for Lua's numbers. */
    bool is_id = g_regex_match_simple("^\\d{1,15}(-\\d{1,15})?\\z", text, G_REGEX_RAW, 0);
    g_snprintf(id->text, sizeof id->text, "%s%s", text, strchr(text, '-') ? "" : "-0");
    return is_id;
}

bool event_id_is_before(const struct event_id *id, const struct event_id *other)
{
    char *rest, *other_rest;
    int64_t lead_ms =
        g_ascii_strtoll(other->text, &other_rest, 10) - g_ascii_strtoll(id->text, &rest, 10);
    /* Each is read with its dash, and so as a negative number. */
    return lead_ms != 0 ? lead_ms > 0
                        : g_ascii_strtoll(rest, NULL, 10) > g_ascii_strtoll(other_rest, NULL, 10);
}

void state_events(struct state *state, const char *project, const struct event_id *after,
                  const struct event_id *last, redis_done *done, void *context)
{
    struct redis_words *words = state_words(state);
    redis_add_text(words, project);
    redis_add_text(words, after->text);
    redis_add_text(words, last ? last->text : "+");
    state_run(state, SCRIPT_EVENTS_READ, words, done, context);
}

struct event_page state_events_read(const struct redis_reply *reply)
{
    struct event_page page = {.has_gap = number_at(reply, 1),
                              .has_more = number_at(reply, 2),
                              .items = redis_at(reply, 3)};
    g_strlcpy(page.reached.text, text_at(reply, 0), sizeof page.reached.text);
    return page;
}

void hook_try_clear(struct hook_try *try)
{
    g_free(try->project);
    g_free(try->id);
    g_free(try->url);
    g_free(try->trace);
    g_free(try->error);
}

void state_hooks_take(struct state *state, const GPtrArray *tries, int64_t room, int64_t lease_ms,
                      redis_done *done, void *context)
{
    struct redis_words *words = state_words(state);
    redis_add_number(words, room);
    redis_add_number(words, lease_ms);
    for (guint i = 0; i < tries->len; i++) {
        const struct hook_try *try = tries->pdata[i];
        redis_add_text(words, try->project);
        redis_add_text(words, try->id);
        redis_add_number(words, try->number);
        redis_add_number(words, try->took_ms);
        redis_add_number(words, try->status);
        redis_add_text(words, try->error);
        redis_add_number(words, try->pause_ms);
    }
    state_run(state, SCRIPT_HOOKS_TAKE, words, done, context);
}

struct hook_share state_hooks_take_read(const struct redis_reply *reply)
{
    return (struct hook_share){number_at(reply, 0), redis_at(reply, 1)};
}

const struct redis_reply *hook_try_read(const struct redis_reply *item, struct hook_try *try)
{
    *try = (struct hook_try){.project = g_strdup(text_at(item, 0)),
                             .id = g_strdup(text_at(item, 1)),
                             .number = number_at(item, 2),
                             .age_ms = number_at(item, 3),
                             .url = g_strdup(text_at(item, 4)),
                             .trace = g_strdup(text_at(item, 6))};
    return redis_at(item, 5);
}

void state_hooks_list(struct state *state, const struct hook_query *query, redis_done *done,
                      void *context)
{
    struct redis_words *words = state_words(state);
    redis_add_text(words, query->project);
    redis_add_text(words, query->subject);
    redis_add_text(words, query->state);
    redis_add_number(words, query->cursor);
    redis_add_number(words, query->most);
    state_run(state, SCRIPT_HOOKS_READ, words, done, context);
}

static json_t *describe_tries(const struct redis_reply *tries)
{
    json_t *list = json_array();
    for (size_t i = 0; i < redis_count(tries); i++) {
        const struct redis_reply *try = redis_at(tries, i);
        int64_t status = number_at(try, 2);
        json_array_append_new(list, json_pack("{so sI so? ss?}", "at", time_of(number_at(try, 0)),
                                              "duration_ms", (json_int_t)number_at(try, 1),
                                              "status", status ? json_integer(status) : NULL,
                                              "error", *text_at(try, 3) ? text_at(try, 3) : NULL));
    }
    return list;
}

int64_t state_hooks_list_read(const struct redis_reply *reply, json_t *list)
{
    const struct redis_reply *items = redis_at(reply, 1);
    for (size_t i = 0; i < redis_count(items); i++) {
        const struct redis_reply *item = redis_at(items, i);
        g_autofree char *url = url_redact(text_at(item, 3));
        json_array_append_new(list, json_pack("{ss ss ss ss ss so so so}", "id", text_at(item, 0),
                                              "type", text_at(item, 1), "subject", text_at(item, 2),
                                              "url", url, "state", text_at(item, 4), "created_at",
                                              time_of(number_at(item, 5)), "due_at",
                                              time_of(number_at(item, 6)), "attempts",
                                              describe_tries(redis_at(item, 7))));
    }
    return number_at(reply, 0);
}
