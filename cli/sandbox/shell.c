#include <signal.h>

#include "cli/member.h"
#include "cli/sandbox/console.h"
#include "cli/sandbox/session.h"
#include "cli/sandbox/verbs.h"
#include "cli/subject.h"
#include "lib/base/cleanup.h"

/* How long a sandbox outlasts a `mayfly` that could not kill it. */
#define DEFAULT_LIFETIME "5m"

/* No login shell, whose profile would replace the template's PATH. */
#define SHELL_COMMAND "exec \"$(command -v bash || echo sh)\""

/* Keeps a sandbox alive from a thread of its own. */
struct lease {
    struct box box;
    const char *lifetime;
    GAsyncQueue *stop;
    atomic_bool is_stopped;
};

static void *renew(void *context)
{
    struct lease *lease = context;
    int64_t lifetime_ms = 0;
    struct error err;
    units_parse_duration(lease->lifetime, &lifetime_ms, &err);
    json_auto_t *body = json_pack("{ss}", "lifetime", lease->lifetime);
    CLEANUP(api_reply_clear) struct api_reply reply = {0};
    /* A few renewals in a row may fail before the sandbox ends, which the shell then reports. */
    while (!g_async_queue_timeout_pop(lease->stop, (guint64)lifetime_ms * 1000 / 5)) {
        box_call(&lease->box, "POST", "/extend", body, &reply, &err);
    }
    return NULL;
}

static int run_shell(const struct box *box, json_t *order)
{
    json_object_set_new(order, "command", json_string(SHELL_COMMAND));
    json_object_set_new(order, "stdin", json_true());
    if (isatty(STDIN_FILENO)) {
        json_object_set_new(order, "terminal", console_size());
    }
    return session_run(box, order, false);
}

static int run_leased(const struct box *box, const char *lifetime)
{
    g_autoptr(GAsyncQueue) stop = g_async_queue_new();
    struct lease lease = {{api_copy(box->api), .id = box->id}, lifetime, .stop = stop};
    api_heed(lease.box.api, &lease.is_stopped);
    sigset_t all, usual;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &usual);
    GThread *thread = g_thread_new("lease", renew, &lease);
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
    json_auto_t *order = json_object();
    int status = run_shell(box, order);
    lease.is_stopped = true;
    g_async_queue_push(stop, &lease);
    g_thread_join(thread);
    box_close(&lease.box);
    return status;
}

static int open_in_new(const struct field_words *words)
{
    int status;
    json_auto_t *order = sandbox_order(NULL, words, &status);
    if (!order) {
        return status;
    }
    json_object_update_missing_new(order, json_pack("{ss}", "lifetime", DEFAULT_LIFETIME));
    struct error err;
    CLEANUP(box_close) struct box box = {.api = api_new(&err)};
    CLEANUP(api_reply_clear) struct api_reply created = {0};
    if (!box.api || !box_create(box.api, order, &created, &err)) {
        return subject_fail(&err);
    }
    box.id = member_text(created.json, "id");
    if (isatty(STDERR_FILENO)) {
        cli_note("sandbox %s ends with this shell", box.id);
    }
    status = run_leased(&box, member_text(order, "lifetime"));
    CLEANUP(api_reply_clear) struct api_reply killed = {0};
    if (!box_call(&box, "DELETE", "", NULL, &killed, &err)) {
        cli_note("sandbox %s is left to expire: %s", box.id, err.message);
    }
    return status;
}

static int open_in(const char *id, const struct field_words *words)
{
    static const char *const commands_own[] = {"env", "user", "workdir", NULL};
    struct error err;
    json_auto_t *order = json_object();
    if (!field_words_apply(words, order, &err)) {
        field_words_note_mistake(words, &err);
        return EXIT_USAGE;
    }
    const char *name;
    json_t *value;
    json_object_foreach (order, name, value) {
        if (!g_strv_contains(commands_own, name)) {
            cli_note("with an id, the only options are --env, --user and --workdir");
            return EXIT_USAGE;
        }
    }
    CLEANUP(box_close) struct box box = {0};
    return box_open(&box, id, &err) ? run_shell(&box, order) : subject_fail(&err);
}

int verb_sandbox_shell(const struct noun *noun, int argc, char **argv)
{
    (void)noun;
    CLEANUP(field_words_drop)
    struct field_words *words = field_words_new(FOR_SANDBOX, (const GOptionEntry[]){{0}});
    const struct syntax syntax = {
        "[ID]",
        "Opens a shell in a sandbox. Without an id it creates one, keeps it alive, and\n"
        "kills it when the shell ends. With an id, only -e, -u and -w apply.",
        field_words_options(words), .max_operands = 1};
    if (!cli_parse(&syntax, &argc, argv)) {
        return EXIT_USAGE;
    }
    return argv[1] ? open_in(argv[1], words) : open_in_new(words);
}
