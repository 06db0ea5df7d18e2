#include "schemas/crontab.h"

#include <string.h>

#include "schemas/cron.h"

#define BLANKS " \t"
#define SLUG_MAX_BYTES 24

/* Each schedule has a copy of the variables. */
#define MOST_COPIED_BYTES (64 * MIB)
#define VARIABLE_OVERHEAD_BYTES 100

struct crontab {
    const struct crontab_options *options;
    json_t *items;
    json_t *settings; /* the variables that are cron's own */
    json_t *env;
    json_t *uses; /* of each name */
    int64_t line, env_bytes, copied_bytes;
};

static const char *skip_blanks(const char *text)
{
    return text + strspn(text, BLANKS);
}

static const char *skip_word(const char *text)
{
    return skip_blanks(text + strcspn(text, BLANKS));
}

static void note(struct crontab *crontab, const char *text)
{
    json_array_append_new(crontab->items,
                          json_pack("{sI ss}", "line", (json_int_t)crontab->line, "note", text));
}

static const char *setting(const struct crontab *crontab, const char *name)
{
    const char *value = json_string_value(json_object_get(crontab->settings, name));
    return value && *value ? value : NULL;
}

static void set_variable(struct crontab *crontab, const char *name, const char *text)
{
    static const char *const unheeded[] = {"MAILTO", "MAILFROM", "RANDOM_DELAY", NULL};
    size_t size = strlen(text);
    bool is_quoted = size >= 2 && strchr("'\"", *text) && text[size - 1] == *text;
    json_auto_t *value = is_quoted ? json_stringn(text + 1, size - 2) : json_string(text);
    if (g_strv_contains(unheeded, name)) {
        g_autofree char *why = g_strconcat(
            name, " is left out", *name == 'M' ? "; a webhook can report failures" : "", NULL);
        note(crontab, why);
        return;
    }
    if (g_str_equal(name, "TZ") && !crontab->options->timezone && !setting(crontab, "CRON_TZ")) {
        note(crontab, "TZ only reaches the commands; the times follow CRON_TZ or --timezone");
    }
    if (g_str_equal(name, "CRON_TZ") || g_str_equal(name, "SHELL")) {
        json_object_set(crontab->settings, name, value);
    }
    if (!g_str_equal(name, "CRON_TZ")) {
        json_object_set(crontab->env, name, value);
        crontab->env_bytes += (int64_t)(strlen(name) + size) + VARIABLE_OVERHEAD_BYTES;
    }
}

/* The first % ends the command, and each further one ends a line of its input. \% is a plain %. */
static void split_command(const char *text, GString *command, GString *input)
{
    GString *into = command;
    for (const char *at = text; *at; at++) {
        if (*at == '\\' && at[1]) {
            at++;
            g_string_append_len(into, *at == '%' ? at : at - 1, *at == '%' ? 1 : 2);
        } else if (*at == '%' && into == command) {
            into = input;
        } else {
            g_string_append_c(into, *at == '%' ? '\n' : *at);
        }
    }
    if (input->len > 0 && input->str[input->len - 1] != '\n') {
        g_string_append_c(input, '\n');
    }
}

/* From the command alone, so that a line keeps its schedule when it is moved or gets new times. */
static char *name_of(struct crontab *crontab, const char *text)
{
    g_autofree char *program = g_strndup(text, strcspn(text, BLANKS));
    const char *slash = strrchr(program, '/');
    g_autoptr(GString) slug = g_string_new("-");
    for (const char *at = text + (slash ? slash - program : 0); *at && slug->len < SLUG_MAX_BYTES;
         at++) {
        if (g_ascii_isalnum(*at) || slug->str[slug->len - 1] != '-') {
            g_string_append_c(slug, g_ascii_isalnum(*at) ? g_ascii_tolower(*at) : '-');
        }
    }
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);
    g_autofree char *name = g_strdup_printf("%s%s%s%.6s", crontab->options->prefix, slug->str,
                                            slug->str[slug->len - 1] == '-' ? "" : "-", digest);
    json_int_t uses = json_integer_value(json_object_get(crontab->uses, name)) + 1;
    json_object_set_new(crontab->uses, name, json_integer(uses));
    return uses == 1 ? g_strdup(name) : g_strdup_printf("%s-%" JSON_INTEGER_FORMAT, name, uses);
}

static json_t *job_of(struct crontab *crontab, const char *text, bool is_root)
{
    g_autoptr(GString) command = g_string_new(NULL);
    g_autoptr(GString) input = g_string_new(NULL);
    split_command(text, command, input);
    if (input->len > 0) {
        note(crontab, "as in cron, % ends the command and starts its input; write \\% for a %");
    }
    const char *shell = setting(crontab, "SHELL");
    return json_pack("{so ss* ss* so* ss*}", "command",
                     shell ? json_pack("[sss]", shell, "-c", command->str)
                           : json_string(command->str),
                     "template", crontab->options->template, "user", is_root ? "root" : NULL, "env",
                     json_object_size(crontab->env) ? json_copy(crontab->env) : NULL, "stdin",
                     input->len ? input->str : NULL);
}

static bool read_entry(struct crontab *crontab, const char *line, struct error *err)
{
    int words = *line != '@' ? CRON_FIELDS : g_str_has_prefix(line, "@every") ? 2 : 1;
    g_autoptr(GString) times = g_string_new(NULL);
    const char *rest = line;
    for (; words > 0 && *rest; words--, rest = skip_word(rest)) {
        g_string_append_printf(times, "%s%.*s", times->len ? " " : "", (int)strcspn(rest, BLANKS),
                               rest);
    }
    if (g_str_equal(times->str, "@reboot")) {
        note(crontab, "@reboot is left out, since a fleet has no such moment");
        return true;
    }
    bool is_root = strcspn(rest, BLANKS) == strlen("root") && g_str_has_prefix(rest, "root");
    const char *command = crontab->options->has_users ? skip_word(rest) : rest;
    if (!cron_parse(times->str, &(struct cron){0}, err)) {
        return false;
    }
    if (!*command || *command == '%') {
        return error_set(err, ERROR_INVALID, "has no command");
    }
    if (is_root && !crontab->options->has_users) {
        return error_set(err, ERROR_INVALID, "\"root\" looks like a user; if it is, add --system");
    }
    if ((crontab->copied_bytes += crontab->env_bytes) > MOST_COPIED_BYTES) {
        return error_set(err, ERROR_TOO_LARGE, "too many commands have too many variables");
    }
    g_autofree char *name = name_of(crontab, command);
    json_t *schedule =
        json_pack("{ss ss ss* ss ss so}", "name", name, "cron", times->str, "timezone",
                  setting(crontab, "CRON_TZ") ?: crontab->options->timezone, "overlap", "allow",
                  "catch_up", "none", "job", job_of(crontab, command, is_root));
    json_array_append_new(crontab->items, json_pack("{sI so}", "line", (json_int_t)crontab->line,
                                                    "schedule", schedule));
    return true;
}

static bool read_line(struct crontab *crontab, const char *line, struct error *err)
{
    size_t name_size = strcspn(line, BLANKS "=");
    const char *sign = skip_blanks(line + name_size);
    if (*line == '\0' || *line == '#') {
        return true;
    }
    if (name_size == 0 || *sign != '=') {
        return read_entry(crontab, line, err);
    }
    g_autofree char *name = g_strndup(line, name_size);
    set_variable(crontab, name, skip_blanks(sign + 1));
    return true;
}

json_t *crontab_parse(const char *text, const struct crontab_options *options, struct error *err)
{
    json_auto_t *items = json_array();
    json_auto_t *settings = json_object();
    json_auto_t *env = json_object();
    json_auto_t *uses = json_object();
    struct crontab crontab = {options, items, settings, env, uses, .line = 1};
    for (const char *at = text; *at; crontab.line++) {
        size_t size = strcspn(at, "\r\n");
        g_autofree char *line = g_strstrip(g_strndup(at, size));
        if (!read_line(&crontab, line, err)) {
            error_record_context(err, "line %" G_GINT64_FORMAT, crontab.line);
            return NULL;
        }
        at += size + strspn(at + size, "\r");
        at += *at == '\n';
    }
    return json_incref(items);
}
