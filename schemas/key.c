#include "schemas/key.h"

#include "schemas/names.h"

static const char *const scope_names[] = {"read", "submit", "admin", NULL};

const char *scope_name(enum scope scope)
{
    return scope == SCOPE_OPEN ? "none" : scope_names[scope - SCOPE_READ] ?: "operator";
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
