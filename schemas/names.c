#include "schemas/names.h"

#include <glib.h>
#include <string.h>

static bool is_path_below(const char *path)
{
    g_auto(GStrv) steps = g_strsplit(path, "/", -1);
    for (char **step = steps; *step; step++) {
        if (**step == '\0' || g_str_equal(*step, ".") || g_str_equal(*step, "..") ||
            strlen(*step) > NAME_MAX) {
            return false;
        }
    }
    return *path != '\0';
}

static bool is_blob_name(const char *name)
{
    const char *hex = g_str_has_prefix(name, "sha256:") ? name + strlen("sha256:") : "";
    return strlen(hex) == 64 && strspn(hex, "0123456789abcdef") == 64;
}

static bool is_template(const char *name)
{
    return is_blob_name(name) ||
           text_rule_check(&entry_name_rule, name, strlen(name), &(struct error){0});
}

const struct text_rule job_id_rule = {
    128, "A-Za-z0-9", "A-Za-z0-9._:-",
    .shape = "an id: letters, digits and . _ : -, starting with a letter or a digit"};
const struct text_rule job_ref_rule = {
    200, "A-Za-z0-9", "A-Za-z0-9._:" PART_MARK "-",
    .shape = "an id: letters, digits and . _ : -, starting with a letter or a digit"};
const struct text_rule step_name_rule = {
    63, "A-Za-z0-9", "A-Za-z0-9_-",
    .shape = "a step's name: letters, digits, _ and -, starting with a letter or a digit"};
const struct text_rule queue_name_rule = {
    63, "a-z0-9", "a-z0-9_-",
    .shape = "a queue's name: a-z, 0-9, _ and -, starting with a letter or a digit"};
const struct text_rule path_rule = {
    1024, .accepts = is_path_below,
    .shape = "a relative path such as \"data/a.txt\", with no empty, \".\" or \"..\" step"};
const struct text_rule blob_rule = {200, .accepts = is_blob_name,
                                    .pattern = "^sha256:[0-9a-f]{64}$",
                                    .shape = "a blob: \"sha256:\" and 64 lower-case hex digits"};
const struct text_rule project_name_rule = {
    63, "a-z0-9", "a-z0-9-",
    .shape = "a project's name: a-z, 0-9 and -, starting with a letter or a digit"};
const struct text_rule entry_name_rule = {
    128, "A-Za-z0-9", "A-Za-z0-9._-",
    .shape = "a name: letters, digits and . _ -, starting with a letter or a digit"};
const struct text_rule template_rule = {
    200, .accepts = is_template,
    .shape = "a template: a name of letters, digits and . _ -, or \"sha256:\" and its digest"};
const struct text_rule secret_name_rule = {
    128, "A-Za-z", "A-Za-z0-9_", .secret = true,
    .shape = "a secret's name: letters, digits and _, starting with a letter"};

const struct field secret_name_field = {.type = &field_text, .rule = &secret_name_rule};
