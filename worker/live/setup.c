#include "worker/live/setup.h"

#include <string.h>

#include "lib/base/embed.h"
#include "worker/live/commands.h"

#define LONGEST_CLONE_MS (10 * MINUTE_MS)
#define LONGEST_WAIT_MS MINUTE_MS
#define LAST_WORDS_BYTES 400

EMBED_TEXT(setup_clone_script, "worker/live/clone.sh");
EMBED_TEXT(setup_ready_script, "worker/live/ready.sh");

struct setup {
    struct live *live;
    struct tie *tie;
    struct command_watch *start, *ready;
    void (*done)(void *context, const struct error *err);
    void *context;
};

static void on_cut(void *setup, const struct error *why)
{
    (void)why;
    g_free(setup);
}

static void finish(struct setup *setup, const struct error *err)
{
    g_autofree struct setup *ended = setup;
    command_watch_free(ended->start);
    command_watch_free(ended->ready);
    live_untie(ended->tie);
    ended->done(ended->context, err);
}

static struct quantity time_allowed(const struct setup *setup, int64_t longest_ms)
{
    return units_format_duration(MIN(longest_ms, setup->live->order->job.limits.timeout_ms));
}

/* What a command_done is given. */
struct ending {
    const json_t *record;
    const char *tail;
    const struct error *err;
};

static bool check_ending(struct ending ending, const char *what, struct quantity allowed,
                         struct error *err)
{
    if (ending.err) {
        return error_set(err, ending.err->kind, "%s: %s", what, ending.err->message);
    }
    const char *reason = json_string_value(json_object_get(ending.record, "reason")) ?: "";
    json_int_t status = json_integer_value(json_object_get(ending.record, "exit_code"));
    bool has_exited = g_str_equal(reason, "exit");
    if (has_exited && status == 0) {
        return true;
    }
    g_autofree char *how = has_exited ? g_strdup_printf("exited with status %d", (int)status)
                           : g_str_equal(reason, "timeout")
                               ? g_strconcat("did not succeed within ", allowed.text, NULL)
                               : g_strdup_printf("was killed (%s)", reason);
    size_t size = strlen(ending.tail);
    g_autofree char *words =
        g_utf8_make_valid(ending.tail + size - MIN(size, LAST_WORDS_BYTES), -1);
    return error_set(err, ERROR_INVALID, "%s %s%s%s", what, how, *g_strstrip(words) ? ": " : "",
                     words);
}

/* One that ends well may have left a daemon behind. */
static void on_start_ended(void *context, json_t *record, const char *tail,
                           const struct error *failure)
{
    struct setup *setup = context;
    struct error err;
    setup->start = NULL;
    if (!check_ending((struct ending){record, tail, failure}, "the template's start command",
                      (struct quantity){0}, &err)) {
        finish(setup, &err);
    }
}

static void on_ready_ended(void *context, json_t *record, const char *tail,
                           const struct error *failure)
{
    struct setup *setup = context;
    struct error err;
    setup->ready = NULL;
    bool is_ready =
        check_ending((struct ending){record, tail, failure}, "the template's ready command",
                     time_allowed(setup, LONGEST_WAIT_MS), &err);
    finish(setup, is_ready ? NULL : &err);
}

/* As the template's author meant it to run, whatever the sandbox's own user and folder. */
static struct command_watch *run_for_template(struct setup *setup, json_t *order,
                                              command_done *done, struct error *err)
{
    const struct manifest *template = root_manifest(setup->live->root);
    json_auto_t *whole =
        json_pack("{ss* ss*}", "user", template->user, "workdir", template->workdir);
    json_object_update_new(whole, order);
    return commands_run(setup->live, whole, NULL, done, setup, err);
}

static void start_template(struct setup *setup)
{
    const struct manifest *template = root_manifest(setup->live->root);
    struct error err;
    if (template->start) {
        json_t *order = json_pack("{ss ss}", "command", template->start, "tag", "start");
        setup->start = run_for_template(setup, order, on_start_ended, &err);
    }
    if (template->start && !setup->start) {
        finish(setup, &err);
    } else if (!template->ready) {
        finish(setup, NULL);
    } else {
        json_t *order = json_pack("{s[sssss] ss ss}", "command", "/bin/sh", "-c",
                                  setup_ready_script, "ready", template->ready, "tag", "ready",
                                  "timeout", time_allowed(setup, LONGEST_WAIT_MS).text);
        setup->ready = run_for_template(setup, order, on_ready_ended, &err);
        if (!setup->ready) {
            finish(setup, &err);
        }
    }
}

static void on_cloned(void *context, json_t *record, const char *tail, const struct error *failure)
{
    struct error err;
    if (check_ending((struct ending){record, tail, failure}, "git clone",
                     time_allowed(context, LONGEST_CLONE_MS), &err)) {
        start_template(context);
    } else {
        finish(context, &err);
    }
}

static void clone_repository(struct setup *setup)
{
    struct live *live = setup->live;
    const struct repository *git = &live->order->git;
    json_t *depth = git->depth > 0 ? json_sprintf("%d", (int)git->depth) : json_string("");
    json_auto_t *order =
        json_pack("{s[ssssssso] ss ss}", "command", "/bin/sh", "-c", setup_clone_script, "clone",
                  git->url, git->ref ?: "", git->path ?: "", depth, "tag", "clone", "timeout",
                  time_allowed(setup, LONGEST_CLONE_MS).text);
    json_auto_t *hidden = json_pack("{sO*}", "MAYFLY_GIT_TOKEN",
                                    git->token ? json_object_get(live->secrets, git->token) : NULL);
    struct error err;
    if (!commands_run(live, order, hidden, on_cloned, setup, &err)) {
        finish(setup, &err);
    }
}

void setup_run(struct live *live, void (*done)(void *context, const struct error *err),
               void *context)
{
    struct setup *setup = g_new(struct setup, 1);
    *setup = (struct setup){live, live_tie(live, on_cut, setup), .done = done, context};
    if (live->order->git.is_given && live->generation == 1) {
        clone_repository(setup);
    } else {
        start_template(setup);
    }
}
