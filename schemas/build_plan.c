#include "schemas/build_plan.h"

#include <string.h>

#include "lib/wire/message.h"
#include "schemas/job.h"

#define COPY_INPUT "mayfly-copy"
#define COPY_MAX_WORDS 1000
#define ASSIGNED_MAX_BYTES (4 * MIB)

#if defined(__aarch64__)
#define ARCHITECTURE "arm64"
#else
#define ARCHITECTURE "amd64"
#endif

/* The words of PLACE_COMMAND. */
enum {
    PLACE_TO = 1,
    PLACE_FROM = 4,
    PLACE_LONE_FILE
};

struct build_plan {
    const struct dockerfile *dockerfile;
    guint next;
    const json_t *given;
    json_t *unused;    /* of `given` */
    json_t *globals;   /* the ARGs before FROM, once that is past */
    json_t *arguments; /* the ARGs that are in force */
    json_t *shell;
    int64_t assigned_bytes;

    /* Of the present step. */
    const struct manifest *parent;
    json_t *variables;
};

/* Dockerfiles choose their downloads by these. */
static json_t *platform_arguments(void)
{
    json_t *arguments = json_object();
    for (const char *const *side = (const char *[]){"BUILD", "TARGET", NULL}; *side; side++) {
        json_object_update_new(arguments,
                               json_pack("{s+s s+s s+s}", *side, "OS", "linux", *side, "ARCH",
                                         ARCHITECTURE, *side, "PLATFORM", "linux/" ARCHITECTURE));
    }
    return arguments;
}

struct build_plan *build_plan_new(const struct dockerfile *dockerfile, const json_t *arguments)
{
    struct build_plan *plan = g_new(struct build_plan, 1);
    *plan = (struct build_plan){dockerfile, .given = arguments, .unused = json_deep_copy(arguments),
                                .arguments = platform_arguments(),
                                .shell = json_pack("[ss]", "/bin/sh", "-c")};
    return plan;
}

void build_plan_drop(struct build_plan **plan)
{
    if (*plan) {
        json_decref((*plan)->unused);
        json_decref((*plan)->globals);
        json_decref((*plan)->arguments);
        json_decref((*plan)->shell);
    }
    g_clear_pointer(plan, g_free);
}

void build_step_clear(struct build_step *step)
{
    g_free(step->from);
    json_decref(step->order);
    json_decref(step->job);
    g_strfreev(step->sources);
    *step = (struct build_step){0};
}

static char *expand(const struct build_plan *plan, const char *word, struct error *err)
{
    return dockerfile_expand(word, plan->dockerfile->escape, plan->variables, err);
}

static char *expand_as(const struct build_plan *plan, const char *word,
                       const struct text_rule *rule, struct error *err)
{
    g_autofree char *text = expand(plan, word, err);
    return text && text_rule_check(rule, text, strlen(text), err) ? g_steal_pointer(&text) : NULL;
}

static char *absolute(const struct build_plan *plan, const char *path)
{
    return g_canonicalize_filename(path, plan->parent->workdir ?: "/");
}

static json_t *list_of(char *const *words)
{
    json_t *list = json_array();
    for (; *words; words++) {
        json_array_append_new(list, json_string(*words));
    }
    return list;
}

static bool plan_from(struct build_plan *plan, struct build_step *step, struct error *err)
{
    step->from = expand(plan, step->instruction->words[0], err);
    plan->globals = plan->arguments;
    plan->arguments = json_object();
    return step->from && (*step->from || error_set(err, ERROR_INVALID, "FROM names nothing"));
}

static bool plan_run(struct build_plan *plan, struct build_step *step, struct error *err)
{
    (void)err;
    const struct instruction *run = step->instruction;
    const struct manifest *parent = plan->parent;
    json_t *command = run->is_list ? list_of(run->words) : json_copy(plan->shell);
    if (!run->is_list) {
        json_array_append_new(command, json_string(run->text));
    }
    json_t *env = json_copy(plan->arguments);
    const char *name;
    json_t *value;
    json_object_foreach (parent->env, name, value) {
        json_object_del(env, name);
    }
    step->may_use_network = g_strcmp0(run->network, "none") != 0;
    step->order = json_object();
    step->job =
        json_pack("{so so ss ss* sb}", "command", command, "env", env, "workdir",
                  parent->workdir ?: "/", "user", parent->user ? NULL : "root", "save_layer", true);
    return true;
}

static json_t *placing_job(const char *to, const char *owner, const char *mode, const char *from)
{
    return json_pack("{s[ssssss] ss sb}", "command", PLACE_COMMAND, to, owner, mode, from, "",
                     "user", "root", "save_layer", true);
}

static bool plan_copy(struct build_plan *plan, struct build_step *step, struct error *err)
{
    static const struct text_rule mode_rule = {4, "0-7", "0-7",
                                               .shape = "a mode in octal, such as 755"};
    const struct instruction *copy = step->instruction;
    guint count = g_strv_length(copy->words);
    if (count > COPY_MAX_WORDS) {
        return error_set(err, ERROR_TOO_LARGE, "COPY has %d sources or more", COPY_MAX_WORDS);
    }
    step->sources = g_new0(char *, count + 1);
    for (guint i = 0; i < count; i++) {
        if (!(step->sources[i] = expand(plan, copy->words[i], err))) {
            return false;
        }
    }
    g_autofree char *given = g_steal_pointer(&step->sources[count - 1]);
    g_autofree char *owner = expand_as(plan, copy->chown ?: "0:0", &account_rule, err);
    g_autofree char *mode =
        copy->chmod ? expand_as(plan, copy->chmod, &mode_rule, err) : g_strdup("");
    if (!owner || !mode) {
        return error_wrap(err, owner ? "--chmod" : "--chown");
    }
    /* A number alone stands for the group of that number too. */
    g_autofree char *both = strchr(owner, ':') || !g_ascii_isdigit(*owner)
                                ? g_strdup(owner)
                                : g_strconcat(owner, ":", owner, NULL);
    g_autofree char *path = absolute(plan, given);
    bool is_folder = g_regex_match_simple("(^|/)\\.{0,2}$", given, 0, 0);
    g_autofree char *to = g_strconcat(path, is_folder && !g_str_equal(path, "/") ? "/" : "", NULL);
    step->order = json_object();
    step->job = placing_job(to, both, mode, "/job/" COPY_INPUT);
    return true;
}

bool build_step_give_files(struct build_step *step, struct build_files files, struct error *err)
{
    json_t *command = json_object_get(step->job, "command");
    const char *to = json_string_value(json_array_get(command, PLACE_TO));
    if (files.matches > 1 && !g_str_has_suffix(to, "/")) {
        return error_set(err, ERROR_INVALID,
                         "COPY has several sources, so its destination must end with /");
    }
    json_t *lone_file = json_string(files.lone_file ?: "");
    if (!lone_file) {
        return error_set(err, ERROR_INVALID, "the source's name is not UTF-8; copy its folder");
    }
    if (files.member && *files.member) {
        json_array_set_new(command, PLACE_FROM,
                           json_sprintf("/job/" COPY_INPUT "/%s", files.member));
    }
    json_array_set_new(command, PLACE_LONE_FILE, lone_file);
    json_object_set_new(step->job, "inputs",
                        json_pack("{s{ss sb}}", COPY_INPUT, "blob", files.blob, "unpack", true));
    return true;
}

static bool assign(struct build_plan *plan, json_t *into, const char *name_word,
                   const char *value_word, struct error *err)
{
    g_autofree char *name = expand_as(plan, name_word, &variable_rule, err);
    g_autofree char *value = name ? expand(plan, value_word, err) : NULL;
    if (!value) {
        return false;
    }
    json_object_set_new(into, name, json_string(value));
    plan->assigned_bytes += (int64_t)(strlen(name) + strlen(value));
    return plan->assigned_bytes <= ASSIGNED_MAX_BYTES ||
           error_set(err, ERROR_TOO_LARGE, "ENV and ARG assign more than %s in all",
                     units_format_size(ASSIGNED_MAX_BYTES).text);
}

static bool plan_env(struct build_plan *plan, struct build_step *step, struct error *err)
{
    const struct instruction *instruction = step->instruction;
    char **words = instruction->words;
    json_t *env = json_object();
    step->order = json_pack("{so}", "env", env);
    if (!strchr(words[0], '=') && words[1]) {
        const char *rest = instruction->text + strlen(words[0]);
        return assign(plan, env, words[0], rest + strspn(rest, " \t"), err);
    }
    for (; *words; words++) {
        g_auto(GStrv) pair = g_strsplit(*words, "=", 2);
        if (!pair[1]) {
            return error_set(
                err, ERROR_INVALID,
                "ENV takes NAME=VALUE, and \"%.60s\" has no =; quote a value with spaces", *words);
        }
        if (!assign(plan, env, pair[0], pair[1], err)) {
            return false;
        }
    }
    return true;
}

static bool plan_arg(struct build_plan *plan, struct build_step *step, struct error *err)
{
    for (char **word = step->instruction->words; *word; word++) {
        g_auto(GStrv) pair = g_strsplit(*word, "=", 2);
        json_t *value = json_object_get(plan->given, pair[0])
                            ?: pair[1] ? NULL
                                       : json_object_get(plan->globals, pair[0]);
        json_object_del(plan->unused, pair[0]);
        if (value) {
            json_object_set(plan->arguments, pair[0], value);
        } else if (pair[1] && !assign(plan, plan->arguments, pair[0], pair[1], err)) {
            return false;
        }
    }
    return true;
}

static bool plan_workdir(struct build_plan *plan, struct build_step *step, struct error *err)
{
    g_autofree char *given = expand(plan, step->instruction->text, err);
    g_autofree char *path = given ? absolute(plan, given) : NULL;
    if (!path || !text_rule_check(&workdir_rule, path, strlen(path), err)) {
        return false;
    }
    step->order = json_pack("{ss}", "workdir", path);
    step->job = placing_job(path, plan->parent->user ?: "0:0", "", "");
    return true;
}

static bool plan_user(struct build_plan *plan, struct build_step *step, struct error *err)
{
    g_autofree char *user = expand_as(plan, step->instruction->text, &account_rule, err);
    step->order = user ? json_pack("{ss}", "user", user) : NULL;
    return user != NULL;
}

static bool plan_shell(struct build_plan *plan, struct build_step *step, struct error *err)
{
    (void)err;
    json_decref(plan->shell);
    plan->shell = list_of(step->instruction->words);
    return true;
}

/* Only two labels mean anything. */
static bool plan_label(struct build_plan *plan, struct build_step *step, struct error *err)
{
    for (char **word = step->instruction->words; *word; word++) {
        g_auto(GStrv) pair = g_strsplit(*word, "=", 2);
        if (!pair[1] || !g_regex_match_simple("^mayfly\\.(start|ready)$", pair[0], 0, 0)) {
            continue;
        }
        g_autofree char *script = expand_as(plan, pair[1], &script_rule, err);
        if (!script) {
            return false;
        }
        step->order = step->order ?: json_object();
        json_object_set_new(step->order, strchr(pair[0], '.') + 1, json_string(script));
    }
    return true;
}

bool build_plan_next(struct build_plan *plan, const struct manifest *parent,
                     struct build_step *step, struct error *err)
{
    typedef bool planner(struct build_plan *, struct build_step *, struct error *);
    static planner *const planners[INSTRUCTION_IGNORED + 1] = {
        [INSTRUCTION_FROM] = plan_from,   [INSTRUCTION_RUN] = plan_run,
        [INSTRUCTION_COPY] = plan_copy,   [INSTRUCTION_ENV] = plan_env,
        [INSTRUCTION_ARG] = plan_arg,     [INSTRUCTION_WORKDIR] = plan_workdir,
        [INSTRUCTION_USER] = plan_user,   [INSTRUCTION_SHELL] = plan_shell,
        [INSTRUCTION_LABEL] = plan_label,
    };
    static const struct manifest nothing;
    const GArray *instructions = plan->dockerfile->instructions;
    build_step_clear(step);
    if (plan->next == instructions->len) {
        return true;
    }
    step->instruction = &g_array_index(instructions, struct instruction, plan->next++);
    json_auto_t *variables = json_pack("{ss}", "PATH", USUAL_PATH);
    plan->parent = parent ?: &nothing;
    plan->variables = variables;
    json_object_update(variables, plan->arguments);
    json_object_update(variables, plan->parent->env);
    planner *plan_step = planners[step->instruction->kind];
    return !plan_step || plan_step(plan, step, err) ||
           error_wrap(err, "line %zu", step->instruction->line);
}

struct digest_hex build_step_key(const struct build_step *step, const char *parent)
{
    json_auto_t *all = json_pack("[s? O? O?]", parent, step->order, step->job);
    g_autoptr(GBytes) packed = document_to_msgpack(all);
    return digest_to_hex(digest_of(g_bytes_get_data(packed, NULL), g_bytes_get_size(packed)));
}

const char *build_plan_unused_argument(const struct build_plan *plan)
{
    return json_object_iter_key(json_object_iter(plan->unused));
}
