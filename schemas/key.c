#include "schemas/key.h"

#include <string.h>

#include "schemas/names.h"

#define E2B_PREFIX "e2b_"

static const char *const scope_names[] = {"read", "submit", "admin", NULL};

const char *scope_name(enum scope scope)
{
    return scope == SCOPE_OPEN ? "none" : scope_names[scope - SCOPE_READ] ?: "operator";
}

char *key_to_e2b(const char *key)
{
    GString *text = g_string_new(E2B_PREFIX);
    for (const char *at = key; *at; at++) {
        g_string_append_printf(text, "%02x", (unsigned char)*at);
    }
    return g_string_free(text, false);
}

char *key_from_e2b(const char *text)
{
    if (!g_str_has_prefix(text, E2B_PREFIX)) {
        return g_strdup(text);
    }
    g_autoptr(GString) key = g_string_new(NULL);
    for (const char *at = text + strlen(E2B_PREFIX); *at; at += 2) {
        int high = g_ascii_xdigit_value(at[0]);
        int low = g_ascii_xdigit_value(at[1]);
        if (high < 0 || low < 0 || !g_ascii_isgraph(high * 16 + low)) {
            return g_strdup(text);
        }
        g_string_append_c(key, (char)(high * 16 + low));
    }
    return g_strdup(key->str);
}

static bool check_key(const void *object, struct error *err)
{
    const struct key *key = object;
    if (key->secrets && SCOPE_READ + key->scope == SCOPE_ADMIN) {
        error_record(err, ERROR_INVALID, "cannot limit an admin key, which can make other keys");
        return error_in_field(err, "secrets");
    }
    return true;
}

static const struct field key_fields[] = {
    {FIELD(text, key, name), .rule = &entry_name_rule,
     .help = "What to revoke it by. Made up if left out."},
    {FIELD(choice, key, scope), .choices = scope_names, .fallback = SCOPE_SUBMIT - SCOPE_READ,
     .help = "What it may do. Each includes those before it."},
    {FIELD(list, key, secrets), .item = &secret_name_field, .max = SECRETS_PER_LIST,
     .help = "The only secrets that its jobs may use. By default, all."},
    {0},
};
const struct table key_table = {key_fields, sizeof(struct key), check_key};
