#include <string.h>

#include "cli/commands.h"
#include "cli/options.h"
#include "cli/overview.h"
#include "cli/terminal.h"
#include "lib/base/array.h"
#include "lib/base/cleanup.h"
#include "lib/base/nearest.h"
#include "schemas/job.h"

static const struct verb {
    const char *name, *method;
    const char *suffix; /* what follows the queue's name in the path; NULL if it takes no name */
} verbs[] = {
    {"list", "GET", NULL},
    {"show", "GET", ""},
    {"pause", "POST", "/pause"},
    {"resume", "POST", "/resume"},
};

static const struct verb *find_verb(const char *word)
{
    struct nearest nearest = {.word = word};
    for (size_t i = 0; i < ARRAY_LENGTH(verbs); i++) {
        if (g_str_equal(verbs[i].name, word)) {
            return &verbs[i];
        }
        nearest_offer(&nearest, verbs[i].name);
    }
    if (nearest.best) {
        cli_note("unknown verb \"%s\"; did you mean \"%s\"?", word, nearest.best);
    } else {
        cli_note("unknown verb \"%s\"; see `mayfly queue --help`", word);
    }
    return NULL;
}

static bool check_name(const struct verb *verb, const char *name)
{
    struct error err;
    if (name && !verb->suffix) {
        cli_note("unexpected argument \"%s\"", name);
    } else if (!name && verb->suffix) {
        cli_note("queue %s needs NAME", verb->name);
    } else if (name && !text_rule_check(&queue_name_rule, name, strlen(name), &err)) {
        cli_note("%s", err.message);
    } else {
        return true;
    }
    return false;
}

static int perform(const struct verb *verb, const char *name, bool as_json)
{
    struct error err;
    CLEANUP(api_drop) struct api *api = api_new(&err);
    CLEANUP(api_reply_clear) struct api_reply reply = {0};
    g_autofree char *path =
        name ? g_strconcat("/v1/queues/", name, verb->suffix, NULL) : g_strdup("/v1/queues");
    if (!api || !api_call_patiently(api, verb->method, path, NULL, &reply, &err)) {
        return cli_fail(&err);
    }
    if (as_json) {
        terminal_json(reply.json);
    } else if (name) {
        json_auto_t *only = json_pack("[O]", reply.json);
        overview_print_queues(only);
    } else {
        overview_print_queues(json_object_get(reply.json, "queues"));
    }
    return EXIT_SUCCESS;
}

int command_queue(int argc, char **argv)
{
    gboolean as_json = false;
    const struct syntax syntax = {
        .operands = "list | show NAME | pause NAME | resume NAME",
        .summary = "Shows queues, or stops and restarts the starting of one's jobs. A paused\n"
                   "queue still takes jobs, and those that run go on.",
        .options = (const GOptionEntry[]){OPTION_JSON(&as_json), {0}},
        .min_operands = 1,
        .max_operands = 2,
    };
    if (!cli_parse(&syntax, &argc, argv)) {
        return EXIT_USAGE;
    }
    const struct verb *verb = find_verb(argv[1]);
    return verb && check_name(verb, argv[2]) ? perform(verb, argv[2], as_json) : EXIT_USAGE;
}
