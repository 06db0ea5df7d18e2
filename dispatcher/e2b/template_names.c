#include "dispatcher/e2b/template_names.h"

#include <string.h>

#include "schemas/template.h"

static const struct text_rule tag_rule = {
    63, "A-Za-z0-9", "A-Za-z0-9._-",
    .shape = "a tag: letters, digits and . _ -, starting with a letter or a digit"};
const struct field tag_field = {.type = &field_text, .rule = &tag_rule};

static bool is_tagged_name(const char *text)
{
    g_autofree char *name = e2b_template_name(text);
    return !g_str_has_suffix(text, ":") &&
           text_rule_check(&template_rule, name, strlen(name), &(struct error){0});
}

const struct text_rule tagged_name_rule = {
    200, .accepts = is_tagged_name,
    .shape = "a template: NAME or NAME:TAG, each of letters, digits and . _ -"};

GStrv tagged_name_split(const char *tagged)
{
    const char *slash = strrchr(tagged, '/');
    const char *name = slash && slash[1] ? slash + 1 : tagged;
    return !*name || digest_in(name) ? g_strdupv((char *[]){(char *)name, NULL})
                                     : g_strsplit(name, ":", 2);
}

bool tagged_name_check_own(const char *name, struct error *err)
{
    return (!g_str_equal(name, BASE_TEMPLATE) && !strstr(name, TAG_MARK) && !digest_in(name) &&
            !g_str_has_suffix(name, ".")) ||
           error_set(err, ERROR_INVALID, "\"%s\" cannot be built or tagged; choose another name",
                     name);
}

char *tagged_entry(const char *name, const char *tag)
{
    return !tag || g_str_equal(tag, DEFAULT_TAG) ? g_strdup(name)
                                                 : g_strconcat(name, TAG_MARK, tag, NULL);
}

char *e2b_template_name(const char *tagged)
{
    g_auto(GStrv) parts = tagged_name_split(tagged);
    return tagged_entry(parts[0], parts[1]);
}
