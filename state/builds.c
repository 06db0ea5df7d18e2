#include "state/builds.h"

#include "state/scripts.h"

const char *const build_status_names[] = {"", "waiting", "building", "ready", "error", NULL};

struct request {
    build_changed *changed;
    build_found *found;
    void *context;
};

static void add_json(struct redis_words *words, const json_t *value)
{
    g_autofree char *text = value ? json_dumps(value, JSON_COMPACT) : NULL;
    redis_add_text(words, text);
}

static json_t *read_json(const struct redis_reply *text)
{
    return json_loads(redis_text(text), 0, NULL);
}

static void on_changed(void *context, const struct redis_reply *reply, const struct error *failure)
{
    g_autofree struct request *request = context;
    struct error err;
    if (failure || !state_reply_is_ok(reply, &err)) {
        request->changed(request->context, NULL, failure ?: &err);
    } else {
        json_auto_t *note = read_json(redis_at(reply, 1));
        request->changed(request->context, note, NULL);
    }
}

void state_build_change(struct state *state, const struct build_change *change,
                        build_changed *changed, void *context)
{
    struct redis_words *words = state_words_about(state, change->project, change->id);
    redis_add_text(words, build_status_names[change->from]);
    redis_add_text(words, build_status_names[change->to]);
    redis_add_number(words, change->lease_ms);
    add_json(words, change->note);
    redis_add_number(words, (int64_t)change->first_line);
    for (size_t i = 0; i < json_array_size(change->lines); i++) {
        add_json(words, json_array_get(change->lines, i));
    }
    struct request *request = g_new(struct request, 1);
    *request = (struct request){changed, .context = context};
    state_run(state, SCRIPT_BUILD_CHANGE, words, on_changed, request);
}

static void on_found(void *context, const struct redis_reply *reply, const struct error *failure)
{
    g_autofree struct request *request = context;
    struct error err;
    if (failure || !state_reply_is_ok(reply, &err)) {
        request->found(request->context, NULL, failure ?: &err);
        return;
    }
    json_auto_t *note = read_json(redis_at(reply, 2));
    json_auto_t *lines = json_array();
    for (size_t i = 0; i < redis_count(redis_at(reply, 3)); i++) {
        json_array_append_new(lines, read_json(redis_at(redis_at(reply, 3), i)));
    }
    const char *status = redis_text(redis_at(reply, 1));
    struct build_record record = {BUILD_WAITING, g_str_equal(status, "lapsed"), note, lines};
    while (record.status < BUILD_ERROR && !g_str_equal(build_status_names[record.status], status)) {
        record.status++;
    }
    request->found(request->context, &record, NULL);
}

void state_build_find(struct state *state, struct build_query query, build_found *found,
                      void *context)
{
    struct redis_words *words = state_words_about(state, query.project, query.id);
    redis_add_number(words, query.first_line);
    redis_add_number(words, query.most_lines);
    struct request *request = g_new(struct request, 1);
    *request = (struct request){.found = found, context};
    state_run(state, SCRIPT_BUILD_READ, words, on_found, request);
}
