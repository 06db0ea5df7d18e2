#include "cli/verbs.h"

#include <stdio.h>
#include <string.h>

#include "cli/options.h"
#include "cli/terminal.h"
#include "lib/base/cleanup.h"
#include "lib/base/nearest.h"

static void print_help(FILE *to, const struct noun *noun)
{
    fprintf(to, "Usage: mayfly %s VERB [OPTION]...\n\n%s\n\nVerbs:\n", noun->name, noun->summary);
    for (const struct verb *verb = noun->verbs; verb->name; verb++) {
        fprintf(to, "  %-10s%s\n", verb->name, verb->summary);
    }
    fprintf(to, "\nSee `mayfly %s VERB --help`.\n", noun->name);
}

int noun_run(const struct noun *noun, int argc, char **argv)
{
    if (argc < 2 || g_str_equal(argv[1], "--help") || g_str_equal(argv[1], "-h")) {
        print_help(argc < 2 ? stderr : stdout, noun);
        return argc < 2 ? EXIT_USAGE : EXIT_SUCCESS;
    }
    struct nearest nearest = {.word = argv[1]};
    for (const struct verb *verb = noun->verbs; verb->name; verb++) {
        if (g_str_equal(verb->name, argv[1])) {
            g_autofree char *words = g_strjoin(" ", noun->name, verb->name, NULL);
            argv[1] = words;
            return verb->run(noun, argc - 1, argv + 1);
        }
        nearest_offer(&nearest, verb->name);
    }
    if (nearest.best) {
        cli_note("unknown verb \"%s\"; did you mean \"%s\"?", argv[1], nearest.best);
    } else {
        cli_note("unknown verb \"%s\"; see `mayfly %s --help`", argv[1], noun->name);
    }
    return EXIT_USAGE;
}

char *noun_path(const struct noun *noun, const char *name, struct error *err)
{
    return text_rule_check(noun->rule, name, strlen(name), err)
               ? g_strconcat("/v1/", noun->name, "s/", name, NULL)
               : NULL;
}

bool verb_call(const char *method, const char *path, const json_t *body, struct api_reply *reply,
               struct error *err)
{
    CLEANUP(api_drop) struct api *api = api_new(err);
    bool may_repeat = !body || !g_str_equal(method, "POST");
    return api && (may_repeat ? api_call_patiently : api_call)(api, method, path, body, reply, err);
}

void noun_print_row(const struct noun *noun, json_t *row)
{
    json_auto_t *rows = json_pack("[O]", row);
    columns_print(noun->columns, rows);
}

static const char *verb_of(char **argv)
{
    return strchr(argv[0], ' ') + 1;
}

static bool parse(const struct noun *noun, const char *operands, gboolean *as_json, int argc,
                  char **argv)
{
    const struct verb *verb = noun->verbs;
    while (!g_str_equal(verb->name, verb_of(argv))) {
        verb++;
    }
    const struct syntax syntax = {
        operands, verb->summary, (const GOptionEntry[]){OPTION_JSON(as_json), {0}},
        .min_operands = operands != NULL, .max_operands = operands != NULL};
    return cli_parse(&syntax, &argc, argv);
}

json_t *verb_fetch_all(const char *plural, struct error *err)
{
    CLEANUP(api_drop) struct api *api = api_new(err);
    CLEANUP(api_reply_clear) struct api_reply reply = {0};
    json_auto_t *all = json_array();
    const char *cursor = NULL;
    do {
        g_autofree char *path =
            g_strconcat("/v1/", plural, cursor ? "?cursor=" : NULL, cursor, NULL);
        if (!api || !api_call_patiently(api, "GET", path, NULL, &reply, err)) {
            return NULL;
        }
        json_array_extend(all, json_object_get(reply.json, plural));
        cursor = json_string_value(json_object_get(reply.json, "cursor"));
    } while (cursor);
    return json_incref(all);
}

int verb_list(const struct noun *noun, int argc, char **argv)
{
    gboolean as_json = false;
    if (!parse(noun, NULL, &as_json, argc, argv)) {
        return EXIT_USAGE;
    }
    struct error err;
    g_autofree char *plural = g_strconcat(noun->name, "s", NULL);
    json_auto_t *all = verb_fetch_all(plural, &err);
    if (!all) {
        return cli_fail(&err);
    }
    if (as_json) {
        json_auto_t *answer = json_pack("{sO}", plural, all);
        terminal_json(answer);
    } else {
        columns_print(noun->columns, all);
    }
    return EXIT_SUCCESS;
}

static int call_on_one(const struct noun *noun, const char *method, int argc, char **argv)
{
    gboolean as_json = false;
    struct error err;
    if (!parse(noun, "NAME", &as_json, argc, argv)) {
        return EXIT_USAGE;
    }
    g_autofree char *own = noun_path(noun, argv[1], &err);
    if (!own) {
        cli_fail(&err);
        return EXIT_USAGE;
    }
    g_autofree char *path =
        g_strjoin("/", own, g_str_equal(method, "POST") ? verb_of(argv) : NULL, NULL);
    CLEANUP(api_reply_clear) struct api_reply reply = {0};
    if (!verb_call(method, path, NULL, &reply, &err)) {
        return cli_fail(&err);
    }
    if (as_json) {
        terminal_json(reply.json);
    } else if (!g_str_equal(method, "DELETE")) {
        noun_print_row(noun, reply.json);
    }
    return EXIT_SUCCESS;
}

int verb_show(const struct noun *noun, int argc, char **argv)
{
    return call_on_one(noun, "GET", argc, argv);
}

int verb_remove(const struct noun *noun, int argc, char **argv)
{
    return call_on_one(noun, "DELETE", argc, argv);
}

int verb_post(const struct noun *noun, int argc, char **argv)
{
    return call_on_one(noun, "POST", argc, argv);
}
