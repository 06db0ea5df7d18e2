#include "cli/listing.h"
#include "cli/member.h"
#include "cli/terminal.h"
#include "cli/verbs.h"
#include "lib/base/cleanup.h"
#include "lib/base/fd.h"

#define DEFAULT_LIMIT 50
#define SECRET_PATH "/v1/webhooks/secret"

static char *count_attempts(const json_t *delivery)
{
    return g_strdup_printf("%zu", json_array_size(json_object_get(delivery, "attempts")));
}

static char *describe_receiver(const json_t *delivery)
{
    const json_t *attempts = json_object_get(delivery, "attempts");
    const char *error =
        member_text(json_array_get(attempts, json_array_size(attempts) - 1), "error");
    return g_strconcat(member_text(delivery, "url"), *error ? ": " : "", error, NULL);
}

static const struct column columns[] = {
    {"CREATED", .member = "created_at"},
    {"EVENT", .member = "type"},
    {"SUBJECT", .member = "subject"},
    {"STATE", .member = "state"},
    {"TRIES", .describe = count_attempts},
    {"RECEIVER", .describe = describe_receiver},
    {0},
};

static int list(const struct noun *noun, int argc, char **argv)
{
    gboolean as_json = false;
    g_autofree char *state = NULL;
    int limit = DEFAULT_LIMIT;
    const GOptionEntry options[] = {
        OPTION_TEXT("state", 0, &state, "STATE", "pending, delivered or failed"),
        {"limit", 0, 0, G_OPTION_ARG_INT, &limit,
         "At most this many, or 0 for all (default: " G_STRINGIFY(DEFAULT_LIMIT) ")", "N"},
        OPTION_JSON(&as_json),
        {0},
    };
    const struct syntax syntax = {
        "[ID]", "Lists deliveries, newest first: all, or those of one job, pipeline or schedule.",
        options, .max_operands = 1};
    if (!cli_parse(&syntax, &argc, argv)) {
        return EXIT_USAGE;
    }
    g_autoptr(GString) filter = g_string_new("");
    listing_filter(filter, "subject", argv[1]);
    listing_filter(filter, "state", state);
    struct error err;
    CLEANUP(api_drop) struct api *api = api_new(&err);
    json_auto_t *found = api ? listing_fetch_from(api, "/v1/webhooks", "deliveries", filter,
                                                  limit > 0 ? (size_t)limit : SIZE_MAX, &err)
                             : NULL;
    if (!found) {
        return cli_fail(&err);
    }
    if (as_json) {
        json_auto_t *listing = json_pack("{sO}", "deliveries", found);
        terminal_json(listing);
    } else {
        columns_print(noun->columns, found);
    }
    return EXIT_SUCCESS;
}

static bool read_secret(json_t *body, struct error *err)
{
    char text[256] = "";
    if (!fd_read_full(STDIN_FILENO, text, sizeof text - 1, &(size_t){0}, err)) {
        return error_wrap(err, "standard input");
    }
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    char *start = valid + (g_str_has_prefix(valid, "\ufeff") ? strlen("\ufeff") : 0);
    return json_object_set_new(body, "secret", json_string(g_strstrip(start))) == 0;
}

static int secret(const struct noun *noun, int argc, char **argv)
{
    (void)noun;
    gboolean as_json = false, rotates = false, sets = false;
    const GOptionEntry options[] = {
        OPTION_FLAG("rotate", 0, &rotates, "First replace it with a random one"),
        OPTION_FLAG("set", 0, &sets, "First replace it with the one on standard input"),
        OPTION_JSON(&as_json),
        {0},
    };
    const struct syntax syntax = {.summary = "Prints the secret that signs the project's webhooks.",
                                  .options = options};
    if (!cli_parse(&syntax, &argc, argv)) {
        return EXIT_USAGE;
    }
    json_auto_t *body = rotates || sets ? json_object() : NULL;
    CLEANUP(api_reply_clear) struct api_reply reply = {0};
    struct error err;
    if ((sets && !read_secret(body, &err)) ||
        !verb_call(body ? "PUT" : "GET", SECRET_PATH, body, &reply, &err)) {
        return cli_fail(&err);
    }
    if (as_json) {
        terminal_json(reply.json);
    } else {
        terminal_line("%s", member_text(reply.json, "secret"));
    }
    return EXIT_SUCCESS;
}

int command_webhook(int argc, char **argv)
{
    static const struct verb verbs[] = {
        {"list", list, "List deliveries, and how each went"},
        {"secret", secret, "Print, set or rotate the secret that signs them"},
        {0},
    };
    static const struct noun noun = {"webhook", "The project's webhooks.", verbs,
                                     .columns = columns};
    return noun_run(&noun, argc, argv);
}
