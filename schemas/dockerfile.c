#include "schemas/dockerfile.h"

#include <string.h>

#include "lib/base/array.h"
#include "lib/base/cleanup.h"
#include "lib/base/nearest.h"

#define SPACES " \t\v\f\r"
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

static const struct keyword {
    const char *name;
    enum instruction_kind kind;
    guint least_words;
    const char *refusal;
} keywords[] = {
    {"FROM", INSTRUCTION_FROM, 1, NULL},
    {"RUN", INSTRUCTION_RUN, 1, NULL},
    {"COPY", INSTRUCTION_COPY, 2, NULL},
    {"ENV", INSTRUCTION_ENV, 1, NULL},
    {"ARG", INSTRUCTION_ARG, 1, NULL},
    {"WORKDIR", INSTRUCTION_WORKDIR, 1, NULL},
    {"USER", INSTRUCTION_USER, 1, NULL},
    {"SHELL", INSTRUCTION_SHELL, 1, NULL},
    {"LABEL", .kind = INSTRUCTION_LABEL},
    {"CMD", .kind = INSTRUCTION_IGNORED},
    {"ENTRYPOINT", .kind = INSTRUCTION_IGNORED},
    {"EXPOSE", .kind = INSTRUCTION_IGNORED},
    {"HEALTHCHECK", .kind = INSTRUCTION_IGNORED},
    {"MAINTAINER", .kind = INSTRUCTION_IGNORED},
    {"STOPSIGNAL", .kind = INSTRUCTION_IGNORED},
    {"VOLUME", .kind = INSTRUCTION_IGNORED},
    {"ADD", .refusal = "use COPY, and RUN to fetch or unpack"},
    {"ONBUILD", .refusal = "put its instruction in the Dockerfiles that build on this one"},
};

struct parser {
    GStrv lines;
    size_t next; /* the index of the line to read, and so the number of the last one read */
    struct dockerfile *dockerfile;
    bool has_from;
};

static const char *skip_spaces(const char *text)
{
    return text + strspn(text, SPACES);
}

static bool is_remark(const char *line)
{
    return *skip_spaces(line) == '\0' || *skip_spaces(line) == '#';
}

static bool read_directives(struct parser *parser, struct error *err)
{
    g_autoptr(GRegex) directive =
        g_regex_new("^\\s*#\\s*(syntax|escape|check)\\s*=\\s*(\\S*)", G_REGEX_CASELESS, 0, NULL);
    for (; parser->lines[parser->next]; parser->next++) {
        g_autoptr(GMatchInfo) match = NULL;
        if (!g_regex_match(directive, parser->lines[parser->next], 0, &match)) {
            break;
        }
        g_autofree char *name = g_match_info_fetch(match, 1);
        g_autofree char *value = g_match_info_fetch(match, 2);
        if (g_ascii_strcasecmp(name, "escape") != 0) {
            continue;
        }
        if (!g_str_equal(value, "\\") && !g_str_equal(value, "`")) {
            return error_set(err, ERROR_INVALID, "line %zu: escape must be \\ or `",
                             parser->next + 1);
        }
        parser->dockerfile->escape = *value;
    }
    return true;
}

/* Joins continued lines, among which comments and empty lines count for nothing. */
static char *read_logical_line(struct parser *parser)
{
    GString *whole = g_string_new("");
    for (bool goes_on = true; goes_on && parser->lines[parser->next];) {
        char *line = g_strchomp(parser->lines[parser->next++]);
        if (!is_remark(line)) {
            size_t length = strlen(line);
            char escape = parser->dockerfile->escape;
            goes_on = line[length - 1] == escape && (length == 1 || line[length - 2] != escape);
            g_string_append_len(whole, line, (gssize)length - goes_on);
        }
    }
    return g_strstrip(g_string_free(whole, false));
}

static size_t word_length(const char *text, char escape)
{
    char quote = '\0';
    size_t length = 0;
    for (; text[length] && (quote || !strchr(SPACES, text[length])); length++) {
        char c = text[length];
        if (c == escape && quote != '\'' && text[length + 1]) {
            length++;
        } else if (c == quote) {
            quote = '\0';
        } else if (!quote && (c == '"' || c == '\'')) {
            quote = c;
        }
    }
    return length;
}

static GStrv split_words(const char *text, char escape)
{
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    for (text = skip_spaces(text); *text;) {
        g_autofree char *word = g_strndup(text, word_length(text, escape));
        g_strv_builder_add(words, word);
        text = skip_spaces(text + strlen(word));
    }
    return g_strv_builder_end(words);
}

/* NULL unless it is a JSON list of texts: `[ -f x ]` is for the shell. */
static GStrv read_list(const char *text)
{
    json_auto_t *list = *text == '[' ? json_loads(text, 0, NULL) : NULL;
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *word = json_string_value(json_array_get(list, i));
        if (!word) {
            return NULL;
        }
        g_strv_builder_add(words, word);
    }
    return list ? g_strv_builder_end(words) : NULL;
}

static bool take_option(struct instruction *instruction, const char *option, struct error *err)
{
    const struct {
        enum instruction_kind kind;
        const char *name;
        char **slot; /* NULL if it makes no difference here */
    } options[] = {
        {INSTRUCTION_COPY, "--chown", &instruction->chown},
        {INSTRUCTION_COPY, "--chmod", &instruction->chmod},
        {INSTRUCTION_COPY, "--link", NULL},
        {INSTRUCTION_RUN, "--network", &instruction->network},
    };
    g_auto(GStrv) parts = g_strsplit(option, "=", 2);
    for (size_t i = 0; i < ARRAY_LENGTH(options); i++) {
        char **slot = options[i].slot;
        if (options[i].kind != instruction->kind || !g_str_equal(options[i].name, parts[0])) {
            continue;
        }
        if (slot && (*slot || !parts[1])) {
            return error_set(err, ERROR_INVALID, "give %s once, as %s=VALUE", parts[0], parts[0]);
        }
        if (slot) {
            *slot = g_strdup(parts[1]);
        }
        return true;
    }
    return error_set(err, ERROR_INVALID, "%s %.60s is not supported", instruction->name, parts[0]);
}

static bool opens_here_document(const struct instruction *instruction)
{
    /* In $(( ... )) it is a shift. */
    int depth = 0;
    for (char **word = instruction->words; *word && !instruction->is_list; word++) {
        const char *mark = *word + strspn(*word, "0123456789");
        if (depth <= 0 && g_str_has_prefix(mark, "<<") && mark[2] != '<' && mark[2] != '=') {
            return true;
        }
        depth += (strstr(*word, "((") != NULL) - (strstr(*word, "))") != NULL);
    }
    return false;
}

static bool check_shape(const struct instruction *instruction, struct error *err)
{
    enum instruction_kind kind = instruction->kind;
    guint count = g_strv_length(instruction->words);
    if ((kind == INSTRUCTION_RUN || kind == INSTRUCTION_COPY) && opens_here_document(instruction)) {
        return error_set(
            err, ERROR_INVALID,
            "%s with a here-document (<<) is not supported; put the text in a file, and COPY it",
            instruction->name);
    }
    if (kind == INSTRUCTION_FROM && count != 1 &&
        (count != 3 || g_ascii_strcasecmp(instruction->words[1], "AS") != 0)) {
        return error_set(err, ERROR_INVALID, "FROM takes one template or image");
    }
    if (kind == INSTRUCTION_SHELL && !instruction->is_list) {
        return error_set(err, ERROR_INVALID, "SHELL takes a list, such as [\"/bin/bash\", \"-c\"]");
    }
    const char *network = instruction->network ?: "default";
    return g_str_equal(network, "default") || g_str_equal(network, "none") ||
           error_set(err, ERROR_INVALID, "RUN --network=%.60s is not supported", network);
}

static bool read_arguments(struct instruction *instruction, const struct keyword *keyword,
                           const char *rest, char escape, struct error *err)
{
    enum instruction_kind kind = keyword->kind;
    while (kind != INSTRUCTION_IGNORED && g_str_has_prefix(rest, "--")) {
        g_autofree char *option = g_strndup(rest, word_length(rest, escape));
        if (!take_option(instruction, option, err)) {
            return false;
        }
        rest = skip_spaces(rest + strlen(option));
    }
    bool may_be_list =
        kind == INSTRUCTION_RUN || kind == INSTRUCTION_COPY || kind == INSTRUCTION_SHELL;
    instruction->text = g_strdup(rest);
    instruction->words = may_be_list ? read_list(rest) : NULL;
    instruction->is_list = instruction->words != NULL;
    instruction->words = instruction->words ?: split_words(rest, escape);
    if (g_strv_length(instruction->words) < keyword->least_words) {
        return error_set(err, ERROR_INVALID, "%s needs %s", keyword->name,
                         kind == INSTRUCTION_COPY ? "a source and a destination" : "an argument");
    }
    return check_shape(instruction, err);
}

static const struct keyword *find_keyword(const char *line, struct error *err)
{
    g_autofree char *word = g_ascii_strup(line, (gssize)MIN(strcspn(line, SPACES), 40));
    struct nearest nearest = {.word = word};
    for (const struct keyword *row = keywords; row < keywords + ARRAY_LENGTH(keywords); row++) {
        if (g_str_equal(row->name, word) && row->refusal) {
            error_record(err, ERROR_INVALID, "%s is not supported; %s", word, row->refusal);
            return NULL;
        }
        if (g_str_equal(row->name, word)) {
            return row;
        }
        nearest_offer(&nearest, row->name);
    }
    error_record(err, ERROR_INVALID, "unknown instruction \"%s\"; %s%s?", word,
                 nearest.best ? "did you mean " : "is a \\ missing from the line before",
                 nearest.best ?: "");
    return NULL;
}

static bool check_order(struct parser *parser, const struct keyword *keyword, struct error *err)
{
    bool is_from = keyword->kind == INSTRUCTION_FROM;
    if (is_from && parser->has_from) {
        return error_set(err, ERROR_INVALID,
                         "a second FROM (a multi-stage build) is not supported; build the image "
                         "with another tool, and use `mayfly template import`");
    }
    if (!is_from && !parser->has_from && keyword->kind != INSTRUCTION_ARG) {
        return error_set(err, ERROR_INVALID, "%s comes before FROM", keyword->name);
    }
    parser->has_from |= is_from;
    return parser->dockerfile->instructions->len < DOCKERFILE_MAX_INSTRUCTIONS ||
           error_set(err, ERROR_TOO_LARGE, "there are more than %d instructions",
                     DOCKERFILE_MAX_INSTRUCTIONS);
}

static bool read_instruction(struct parser *parser, struct error *err)
{
    size_t number = parser->next + 1;
    g_autofree char *line = read_logical_line(parser);
    const struct keyword *keyword = find_keyword(line, err);
    if (!keyword || !check_order(parser, keyword, err)) {
        return error_wrap(err, "line %zu", number);
    }
    GArray *all = parser->dockerfile->instructions;
    g_array_append_vals(all, &(struct instruction){keyword->kind, keyword->name, .line = number},
                        1);
    return read_arguments(&g_array_index(all, struct instruction, all->len - 1), keyword,
                          skip_spaces(line + strlen(keyword->name)), parser->dockerfile->escape,
                          err) ||
           error_wrap(err, "line %zu", number);
}

static void clear_instruction(void *element)
{
    struct instruction *instruction = element;
    g_free(instruction->text);
    g_strfreev(instruction->words);
    g_free(instruction->chown);
    g_free(instruction->chmod);
    g_free(instruction->network);
}

static bool check_text(const char *text, size_t size, struct error *err)
{
    const char *end;
    if (size > DOCKERFILE_MAX_BYTES) {
        return error_set(err, ERROR_TOO_LARGE, "it is larger than %s",
                         units_format_size(DOCKERFILE_MAX_BYTES).text);
    }
    if (g_utf8_validate_len(text, size, &end)) {
        return true;
    }
    size_t line = 1;
    while (text < end) {
        line += *text++ == '\n';
    }
    return error_set(err, ERROR_INVALID, "line %zu: this is not UTF-8 text; save the file as that",
                     line);
}

/* A line ends with LF, CR LF or CR. */
static GStrv split_lines(const char *text, size_t size)
{
    g_autoptr(GString) plain = g_string_sized_new(size);
    for (size_t i = 0; i < size; i++) {
        if (text[i] != '\r' || i + 1 == size || text[i + 1] != '\n') {
            g_string_append_c(plain, text[i] == '\r' ? '\n' : text[i]);
        }
    }
    size_t mark = g_str_has_prefix(plain->str, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    return g_strsplit_set(plain->str + mark, "\n", -1);
}

static bool read_all(struct parser *parser, struct error *err)
{
    if (!read_directives(parser, err)) {
        return false;
    }
    while (parser->lines[parser->next]) {
        if (is_remark(parser->lines[parser->next])) {
            parser->next++;
        } else if (!read_instruction(parser, err)) {
            return false;
        }
    }
    return parser->has_from || error_set(err, ERROR_INVALID, "it has no FROM");
}

struct dockerfile *dockerfile_new(void)
{
    struct dockerfile *dockerfile = g_new(struct dockerfile, 1);
    *dockerfile = (struct dockerfile){'\\', g_array_new(false, false, sizeof(struct instruction))};
    g_array_set_clear_func(dockerfile->instructions, clear_instruction);
    return dockerfile;
}

struct dockerfile *dockerfile_parse(const char *text, size_t size, struct error *err)
{
    if (!check_text(text, size, err)) {
        return NULL;
    }
    g_auto(GStrv) lines = split_lines(text, size);
    struct dockerfile *dockerfile = dockerfile_new();
    if (!read_all(&(struct parser){lines, .dockerfile = dockerfile}, err)) {
        dockerfile_drop(&dockerfile);
    }
    return dockerfile;
}

void dockerfile_drop(struct dockerfile **dockerfile)
{
    if (*dockerfile) {
        g_array_unref((*dockerfile)->instructions);
    }
    g_clear_pointer(dockerfile, g_free);
}
