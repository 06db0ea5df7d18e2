#include "dispatcher/e2b/recipe.h"

#include <string.h>

#include "dispatcher/e2b/template_names.h"
#include "lib/base/cleanup.h"
#include "schemas/job.h"

#define USUAL_USER "user"
#define USUAL_HOME "/home/user"

/* E2B gives every image this user. The second form is BusyBox's. */
#define ADD_USUAL_USER                                                                   \
    "grep -q ^" USUAL_USER ": /etc/passwd || useradd -m -s /bin/bash " USUAL_USER " || " \
    "adduser -D " USUAL_USER

enum {
    STEP_RUN,
    STEP_COPY,
    STEP_ENV,
    STEP_WORKDIR,
    STEP_USER,
};
static const char *const step_types[] = {"RUN", "COPY", "ENV", "WORKDIR", "USER", NULL};

const struct text_rule files_hash_rule = {64, "a-f0-9", "a-f0-9", .shape = "a digest in hex"};
static const struct text_rule image_rule = {200, "A-Za-z0-9", "A-Za-z0-9._:/@-",
                                            .shape = "an image, such as \"python:3.12\""};

/* Reading. */

static const char *argument(const struct recipe_step *step, size_t index)
{
    return json_string_value(json_array_get(step->args, index)) ?: "";
}

static bool check_step(const void *object, struct error *err)
{
    const struct recipe_step *step = object;
    if (!*argument(step, 0) || (step->type == STEP_ENV && json_array_size(step->args) % 2 != 0)) {
        return error_set(err, ERROR_INVALID, "%s lacks an argument", step_types[step->type]);
    }
    for (size_t i = 0; step->type == STEP_ENV && i < json_array_size(step->args); i += 2) {
        if (!text_rule_check(&variable_rule, argument(step, i), strlen(argument(step, i)), err)) {
            return false;
        }
    }
    if (step->type == STEP_USER) {
        return text_rule_check(&account_rule, argument(step, 0), strlen(argument(step, 0)), err);
    }
    if (step->type != STEP_COPY) {
        return true;
    }
    return (step->files_hash && *argument(step, 1) && *argument(step, 0) != '/' &&
            !g_regex_match_simple("(^|/)\\.\\.(/|$)", argument(step, 0), 0, 0)) ||
           error_set(err, ERROR_INVALID,
                     "COPY needs a source in the build's folder, a destination and a filesHash");
}

static const struct field step_fields[] = {
    {FIELD(choice, recipe_step, type), .choices = step_types, .required = true},
    {FIELD(list, recipe_step, args), .item = &argument_field, .max = 8192, .required = true},
    {FIELD_AS("filesHash", text, recipe_step, files_hash), .rule = &files_hash_rule},
    {FIELD(flag, recipe_step, force)},
    {0},
};
static const struct table step_table = {step_fields, sizeof(struct recipe_step), check_step};

static bool check_recipe(const void *object, struct error *err)
{
    const struct recipe *recipe = object;
    return !recipe->image != !recipe->template ||
           error_set(err, ERROR_INVALID, "give either fromImage or fromTemplate");
}

static const struct field recipe_fields[] = {
    {FIELD_AS("fromImage", text, recipe, image), .rule = &image_rule},
    {FIELD_AS("fromTemplate", text, recipe, template), .rule = &tagged_name_rule},
    {FIELD_AS("startCmd", text, recipe, start), .rule = &script_rule},
    {FIELD_AS("readyCmd", text, recipe, ready), .rule = &script_rule},
    {FIELD(flag, recipe, force)},
    {0},
};
static const struct table recipe_table = {recipe_fields, sizeof(struct recipe), check_recipe};

static bool read_steps(struct recipe *recipe, json_t *steps, struct error *err)
{
    if (steps && !json_is_array(steps)) {
        return field_mismatch(steps, "a list", err);
    }
    if (json_array_size(steps) > DOCKERFILE_MAX_INSTRUCTIONS) {
        return error_set(err, ERROR_TOO_LARGE, "there are more than %d",
                         DOCKERFILE_MAX_INSTRUCTIONS);
    }
    for (size_t i = 0; i < json_array_size(steps); i++) {
        struct recipe_step step = {0};
        if (!table_read_known(&step_table, json_array_get(steps, i), &step, err)) {
            return error_in_field(err, "[%zu]", i);
        }
        g_array_append_val(recipe->steps, step);
    }
    return true;
}

struct recipe *recipe_read(json_t *document, struct error *err)
{
    struct recipe *recipe = g_new0(struct recipe, 1);
    recipe->document = json_incref(document);
    recipe->steps = g_array_new(false, false, sizeof(struct recipe_step));
    if (!table_read_known(&recipe_table, document, recipe, err) ||
        !(read_steps(recipe, json_object_get(document, "steps"), err) ||
          error_in_field(err, "steps"))) {
        recipe_drop(&recipe);
    }
    return recipe;
}

void recipe_drop(struct recipe **recipe)
{
    if (*recipe) {
        json_decref((*recipe)->document);
        g_array_unref((*recipe)->steps);
    }
    g_clear_pointer(recipe, g_free);
}

static bool starts_from_base(const struct recipe *recipe)
{
    return recipe->image && g_regex_match_simple("^e2bdev/base(:latest)?$", recipe->image, 0, 0);
}

char *recipe_origin(const struct recipe *recipe)
{
    if (!recipe->image || starts_from_base(recipe)) {
        return e2b_template_name(recipe->template ?: BASE_TEMPLATE);
    }
    const char *last_step = strrchr(recipe->image, '/') ?: recipe->image;
    char *name =
        g_strdup_printf("image-%.114s%s", recipe->image, strchr(last_step, ':') ? "" : ":latest");
    return g_strdelimit(name, ":/@", '-');
}

static const struct recipe_step *step_at(const struct recipe *recipe, size_t number)
{
    return &g_array_index(recipe->steps, struct recipe_step, number - 1);
}

char *recipe_describe_step(const struct recipe *recipe, size_t number)
{
    const struct recipe_step *step = step_at(recipe, number);
    char *text = g_strdup_printf("%s %.200s %.200s", step_types[step->type], argument(step, 0),
                                 step->type == STEP_COPY ? argument(step, 1) : "");
    return g_strchomp(g_strdelimit(text, "\r\n", ' '));
}

bool recipe_forces(const struct recipe *recipe, size_t number)
{
    while (number > 0 && !step_at(recipe, number)->force) {
        number--;
    }
    return recipe->force || number > 0;
}

/* Translating. */

/* E2B's commands are for bash, and ours for /bin/sh, which also stands in where there is no bash.
 */
static char *for_bash(const char *command)
{
    g_autofree char *quoted = g_shell_quote(command);
    return g_strconcat("exec \"$(command -v bash || echo /bin/sh)\" -c ", quoted, NULL);
}

/* As one word of a Dockerfile, in which variables still count unless they are escaped. */
static char *word_of(const char *text, bool has_variables)
{
    GString *word = g_string_new("\"");
    for (; *text; text++) {
        bool is_kept = has_variables && (*text == '$' || g_str_has_prefix(text, "\\$"));
        if (strchr("\"\\$", *text) && !is_kept) {
            g_string_append_c(word, '\\');
        }
        g_string_append_c(word, *text);
    }
    return g_string_free(g_string_append_c(word, '"'), false);
}

struct translation {
    struct dockerfile *dockerfile;
    size_t number;
    const char *user;
};

/* Takes `text`. */
static struct instruction *add(struct translation *into, enum instruction_kind kind, char *text)
{
    GArray *all = into->dockerfile->instructions;
    g_array_append_vals(all, &(struct instruction){kind, .line = into->number, text}, 1);
    return &g_array_index(all, struct instruction, all->len - 1);
}

static void add_user(struct translation *into, const char *user)
{
    into->user = user;
    add(into, INSTRUCTION_USER, word_of(user, false));
}

static void add_run(struct translation *into, const char *command, const char *user)
{
    const char *before = into->user;
    bool switches = *user && !g_str_equal(user, before);
    g_autofree char *script = for_bash(command);
    if (switches) {
        add_user(into, user);
    }
    add(into, INSTRUCTION_RUN, g_strconcat(script, " 2>&1", NULL));
    if (switches) {
        add_user(into, before);
    }
}

/* The archive has each match under its path. What is copied is the part before any wildcard. */
static char *copied_member(const char *pattern)
{
    g_autofree char *path = g_canonicalize_filename(pattern, "/");
    char *wildcard = strpbrk(path, "*?[{");
    if (wildcard) {
        *wildcard = '\0';
        *strrchr(path, '/') = '\0';
    }
    return word_of(path + (*path == '/'), false);
}

static void add_copy(struct translation *into, const struct recipe_step *step)
{
    struct instruction *copy = add(into, INSTRUCTION_COPY, NULL);
    copy->words = g_new0(char *, 3);
    copy->words[0] = copied_member(argument(step, 0));
    copy->words[1] = word_of(argument(step, 1), true);
    copy->chown = word_of(*argument(step, 2) ? argument(step, 2) : into->user, false);
    copy->chmod = *argument(step, 3) ? word_of(argument(step, 3), false) : NULL;
}

static void add_env(struct translation *into, const struct recipe_step *step)
{
    size_t count = json_array_size(step->args) / 2;
    GStrv words = add(into, INSTRUCTION_ENV, NULL)->words = g_new0(char *, count + 1);
    for (size_t i = 0; i < count; i++) {
        g_autofree char *name = word_of(argument(step, 2 * i), false);
        g_autofree char *value = word_of(argument(step, 2 * i + 1), true);
        words[i] = g_strconcat(name, "=", value, NULL);
    }
}

static void add_step(struct translation *into, const struct recipe_step *step)
{
    switch (step->type) {
    case STEP_RUN:
        add_run(into, argument(step, 0), argument(step, 1));
        break;
    case STEP_COPY:
        add_copy(into, step);
        break;
    case STEP_ENV:
        add_env(into, step);
        break;
    case STEP_WORKDIR:
        add(into, INSTRUCTION_WORKDIR, word_of(argument(step, 0), true));
        break;
    default:
        add_user(into, argument(step, 0));
    }
}

struct dockerfile *recipe_translate(const struct recipe *recipe, const struct manifest *origin)
{
    struct translation into = {dockerfile_new(), .user = origin->user};
    bool is_foreign = recipe->image && !starts_from_base(recipe);
    if (is_foreign) {
        add_user(&into, "0:0");
        add_run(&into, ADD_USUAL_USER, "");
    }
    if (is_foreign || !origin->user) {
        add_user(&into, USUAL_USER);
    }
    if (is_foreign || (!origin->user && !origin->workdir)) {
        add(&into, INSTRUCTION_WORKDIR, g_strdup(USUAL_HOME));
    }
    while (into.number < recipe->steps->len) {
        add_step(&into, step_at(recipe, ++into.number));
    }
    return into.dockerfile;
}

/* Two of the SDKs' own ready commands need `ss` and `pgrep`, which E2B puts into every template. */
static char *without_tools(const char *ready)
{
    g_auto(GStrv) port = g_regex_split_simple(
        "^\\[ -n \"\\$\\(ss -Htuln sport = :(\\d{1,5})\\)\" \\]\\z", ready, 0, 0);
    g_auto(GStrv) process = g_regex_split_simple("^pgrep ([\\w.]+) > /dev/null\\z", ready, 0, 0);
    if (g_strv_length(port) > 1) {
        return g_strdup_printf("grep -qsE ':%04X 0+:0000 0[A7]' /proc/net/tcp* /proc/net/udp*",
                               (unsigned)g_ascii_strtoull(port[1], NULL, 10));
    }
    return g_strv_length(process) > 1 ? g_strdup_printf("grep -qs %s /proc/[0-9]*/comm", process[1])
                                      : g_strdup(ready);
}

json_t *recipe_commands(const struct recipe *recipe)
{
    g_autofree char *test = recipe->ready ? without_tools(recipe->ready) : NULL;
    g_autofree char *start = recipe->start ? for_bash(recipe->start) : NULL;
    g_autofree char *ready = test ? for_bash(test) : NULL;
    return json_pack("{ss* ss*}", "start", start, "ready", ready);
}
