#include "cli/field_options.h"

#include <string.h>

#include "cli/commands.h"
#include "cli/options.h"
#include "lib/base/array.h"
#include "schemas/document.h"

#define FOR_BOTH (FOR_JOB | FOR_SANDBOX)

enum option_shape {
    SHAPE_TEXT,
    SHAPE_FLAG,
    SHAPE_LIST,
    SHAPE_PAIRS,
    SHAPE_VARIABLES, /* pairs, whose values may come from the environment */
};

static const struct field_option {
    unsigned uses;
    enum option_shape shape;
    const char *name;
    char letter;
    const char *path; /* "FIELD" or "OWNER.FIELD" */
    const char *value, *help;
} field_options[] = {
    {FOR_BOTH | FOR_COMMAND, SHAPE_VARIABLES, "env", 'e', "env", "NAME[=VALUE]",
     "Set a variable, or pass one on; repeatable"},
    {FOR_BOTH, SHAPE_LIST, "secret", 0, "secrets", "NAME",
     "Set a variable to one of the project's secrets; repeatable"},
    {FOR_BOTH, SHAPE_PAIRS, "label", 'l', "labels", "KEY=VALUE", "Label it; repeatable"},
    {FOR_BOTH, SHAPE_TEXT, "cpu", 0, "limits.cpu", "N",
     "Cores' worth of processor time, such as 2 or 0.5"},
    {FOR_BOTH, SHAPE_TEXT, "memory", 0, "limits.memory", "SIZE",
     "Most memory in use at once, such as 2GiB"},
    {FOR_BOTH, SHAPE_TEXT, "disk", 0, "limits.disk", "SIZE",
     "Room for inputs, outputs and all else that it writes"},
    {FOR_BOTH, SHAPE_TEXT, "processes", 0, "limits.processes", "N",
     "Most processes and threads at once"},
    {FOR_BOTH, SHAPE_TEXT, "template", 't', "template", "NAME",
     "The sandbox's root filesystem: a template or a snapshot"},
    {FOR_BOTH, SHAPE_TEXT, "user", 'u', "user", "NAME", "user, or root of the sandbox only"},
    {FOR_BOTH, SHAPE_TEXT, "network", 0, "network", "MODE",
     "none, internet, or hosts and ranges with commas between"},
    {FOR_BOTH, SHAPE_TEXT, "runtime", 0, "runtime", "NAME", "The kind of sandbox"},

    {FOR_JOB, SHAPE_TEXT, "timeout", 0, "limits.timeout", "TIME",
     "Wall time until it is killed, such as 90s or 2h"},
    {FOR_JOB, SHAPE_TEXT, "logs", 0, "limits.logs", "SIZE",
     "How much of each of stdout and stderr is kept"},
    {FOR_JOB, SHAPE_TEXT, "queue", 0, "queue", "NAME", "The queue to wait in"},
    {FOR_JOB, SHAPE_TEXT, "priority", 0, "priority", "RANK", "high, normal or low"},
    {FOR_JOB, SHAPE_TEXT, "delay", 0, "delay", "TIME", "Start no sooner than this long from now"},
    {FOR_JOB, SHAPE_TEXT, "run-at", 0, "run_at", "WHEN", "Start no sooner than this RFC 3339 time"},
    {FOR_JOB, SHAPE_TEXT, "expires", 0, "expires", "TIME",
     "Fail if not started this long after it was due"},
    {FOR_JOB, SHAPE_TEXT, "attempts", 0, "retry.attempts", "N",
     "Run again after a failure, up to N times in all"},
    {FOR_JOB, SHAPE_FLAG, "at-most-once", 0, "at_most_once", NULL,
     "Fail rather than start again if the worker is lost"},
    {FOR_JOB, SHAPE_TEXT, "deliver-to", 0, "deliver_to", "URL",
     "Also write the outputs to this s3:// folder"},
    {FOR_JOB, SHAPE_TEXT, "webhook", 0, "webhook", "URL", "POST the result to this URL"},
    {FOR_JOB, SHAPE_TEXT, "id", 0, "id", "ID", "Name the job; the same id and job runs only once"},

    {FOR_SANDBOX | FOR_COMMAND, SHAPE_TEXT, "workdir", 'w', "workdir", "DIR",
     "The folder in which commands start"},
    {FOR_SANDBOX, SHAPE_TEXT, "lifetime", 0, "lifetime", "TIME",
     "How long it lives unless it is extended, such as 30m"},
    {FOR_SANDBOX, SHAPE_TEXT, "on-expiry", 0, "on_expiry", "WHAT", "kill, or pause"},
    {FOR_SANDBOX, SHAPE_FLAG, "wake", 0, "wake", NULL, "While it is paused, any use resumes it"},
    {FOR_SANDBOX, SHAPE_FLAG, "public", 0, "public", NULL, "Its previews need no signed link"},
    {FOR_SANDBOX, SHAPE_TEXT, "git", 0, "git.url", "URL", "Clone this repository into it"},
    {FOR_SANDBOX, SHAPE_TEXT, "git-ref", 0, "git.ref", "REF", "What to check out"},
    {FOR_SANDBOX, SHAPE_TEXT, "git-path", 0, "git.path", "DIR", "Where the clone goes"},
    {FOR_SANDBOX, SHAPE_TEXT, "git-depth", 0, "git.depth", "N", "How many commits to fetch"},
    {FOR_SANDBOX, SHAPE_TEXT, "git-token", 0, "git.token", "SECRET",
     "The secret that holds the repository's token"},

    {FOR_COMMAND, SHAPE_TEXT, "user", 'u', "user", "NAME", "Any account of the sandbox"},
    {FOR_COMMAND, SHAPE_TEXT, "timeout", 0, "timeout", "TIME",
     "Wall time until it is killed, with all that it started"},
};

/* One option's slots. Its shape decides which is used. */
struct typed {
    gboolean flag;
    char *text;
    GStrv list;
};

struct field_words {
    GArray *entries;
    struct typed typed[ARRAY_LENGTH(field_options)];
};

static GOptionEntry entry_of(const struct field_option *option, struct typed *typed)
{
    if (option->shape == SHAPE_FLAG) {
        return (GOptionEntry)OPTION_FLAG(option->name, option->letter, &typed->flag, option->help);
    }
    if (option->shape == SHAPE_TEXT) {
        return (GOptionEntry)OPTION_TEXT(option->name, option->letter, &typed->text, option->value,
                                         option->help);
    }
    return (GOptionEntry)OPTION_LIST(option->name, option->letter, &typed->list, option->value,
                                     option->help);
}

struct field_words *field_words_new(enum option_use use, const GOptionEntry *own)
{
    struct field_words *words = g_new0(struct field_words, 1);
    words->entries = g_array_new(true, true, sizeof(GOptionEntry));
    for (; own->long_name; own++) {
        g_array_append_vals(words->entries, own, 1);
    }
    for (size_t i = 0; i < ARRAY_LENGTH(field_options); i++) {
        if (field_options[i].uses & use) {
            GOptionEntry entry = entry_of(&field_options[i], &words->typed[i]);
            g_array_append_val(words->entries, entry);
        }
    }
    return words;
}

void field_words_drop(struct field_words **slot)
{
    for (size_t i = 0; i < ARRAY_LENGTH(field_options); i++) {
        g_free((*slot)->typed[i].text);
        g_strfreev((*slot)->typed[i].list);
    }
    g_array_unref((*slot)->entries);
    g_clear_pointer(slot, g_free);
}

const GOptionEntry *field_words_options(const struct field_words *words)
{
    return &g_array_index(words->entries, GOptionEntry, 0);
}

bool word_check(const char *word, struct error *err)
{
    return g_utf8_validate(word, -1, NULL) ||
           error_set(err, ERROR_INVALID, "\"%.80s\" is not UTF-8, as all text here must be", word);
}

bool words_append(json_t *list, char *const *words, struct error *err)
{
    for (char *const *word = words; word && *word; word++) {
        if (!word_check(*word, err)) {
            return false;
        }
        json_array_append_new(list, json_string(*word));
    }
    return true;
}

static bool add_pairs(json_t *map, char **pairs, bool from_environment, struct error *err)
{
    for (char **pair = pairs; *pair; pair++) {
        const char *equals = strchr(*pair, '=');
        g_autofree char *name = g_strndup(*pair, strcspn(*pair, "="));
        const char *value = equals ? equals + 1 : from_environment ? g_getenv(name) : NULL;
        if (!value) {
            return error_set(err, ERROR_INVALID, "%s has no value; write %s=VALUE", name, name);
        }
        if (!word_check(name, err) || !word_check(value, err)) {
            return false;
        }
        json_object_set_new(map, name, json_string(value));
    }
    return true;
}

/* A word that can be no host is left for the check to call a misspelt mode. */
json_t *network_of(const char *word)
{
    if (!strpbrk(word, ".:,")) {
        return json_string(word);
    }
    json_t *allow = json_array();
    g_auto(GStrv) items = g_strsplit_set(word, ", \t\r\n", -1);
    for (char **item = items; *item; item++) {
        if (**item) {
            json_array_append_new(allow, json_string(*item));
        }
    }
    return json_pack("{so}", "allow", allow);
}

static json_t *member_or_new(json_t *object, const char *name, json_t *(*make)(void))
{
    if (json_is_null(json_object_get(object, name) ?: json_null())) {
        json_object_set_new(object, name, make());
    }
    return json_object_get(object, name);
}

static bool apply(const struct field_option *option, const struct typed *typed, json_t *document,
                  struct error *err)
{
    const char *path = option->path;
    if (typed->flag) {
        json_object_set_new(document, path, json_true());
    } else if (typed->text) {
        g_auto(GStrv) steps = g_strsplit(path, ".", 2);
        g_autofree char *value = g_utf8_make_valid(typed->text, -1);
        json_object_set_new(steps[1] ? member_or_new(document, steps[0], json_object) : document,
                            steps[1] ?: steps[0],
                            g_str_equal(path, "network") ? network_of(value) : json_string(value));
    } else if (typed->list && option->shape == SHAPE_LIST) {
        return words_append(member_or_new(document, path, json_array), typed->list, err);
    } else if (typed->list) {
        return add_pairs(member_or_new(document, path, json_object), typed->list,
                         option->shape == SHAPE_VARIABLES, err);
    }
    return true;
}

bool field_words_apply(const struct field_words *words, json_t *document, struct error *err)
{
    for (size_t i = 0; i < ARRAY_LENGTH(field_options); i++) {
        if (!apply(&field_options[i], &words->typed[i], document, err)) {
            return false;
        }
    }
    return true;
}

void field_words_note_mistake(const struct field_words *words, struct error *err)
{
    for (size_t i = 0; i < ARRAY_LENGTH(field_options); i++) {
        if (words->typed[i].text && g_str_has_prefix(err->field, field_options[i].path)) {
            cli_note("--%s: %s", field_options[i].name, err->message);
            return;
        }
    }
    document_name_field(err);
    cli_note("%s", err->message);
}
