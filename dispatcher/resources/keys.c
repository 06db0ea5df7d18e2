#include "dispatcher/resources/resources.h"

static const struct field parameters[] = {
    {PARAMETER("id", text), .rule = &entry_name_rule, .help = "The key's name."},
    {0},
};

static const struct field order = {SHAPE_OF("KeyOrder", key_table)};

static const struct field key_fields[] = {
    {ALWAYS("name", text), .help = "What to revoke it by."},
    {ALWAYS("project", text), .help = "The only one that it opens."},
    {NULLABLE("secrets", list), .item = &any_text, .help = "Those that it may use; null for all."},
    {ALWAYS("created_at", time), .help = "When it was made."},
    {0},
};
static const struct field ordered = {WRITTEN(NULL, key_table)};
static const struct field key = {SHAPE("Key", key_fields), .item = &ordered};

static const struct field new_key_fields[] = {
    {ALWAYS("key", text), .help = "Its text, which is never shown again."},
    {0},
};
static const struct field new_key = {SHAPE("NewKey", new_key_fields), .item = &key};

static const struct field page_fields[] = {
    {ALWAYS("keys", list), .item = &key, .help = "By name."},
    {NEXT_PAGE},
    {0},
};
static const struct field page = {SHAPE("KeyPage", page_fields)};

static const struct route routes[] = {
    {"GET", "/v1/keys", SCOPE_ADMIN, entries_list, "listKeys", "List keys",
     .parameters = {"cursor"}, .gives = &page, .kind = CATALOG_KEY},
    {"POST", "/v1/keys", SCOPE_ADMIN, keys_create, "createKey", "Make a key", .takes = &order,
     .gives = &new_key, .statuses = {201, 409, 429}, .kind = CATALOG_KEY},
    {"GET", "/v1/keys/{id}", SCOPE_ADMIN, entries_show, "getKey", "Show a key, without its text",
     .gives = &key, .kind = CATALOG_KEY},
    {"DELETE", "/v1/keys/{id}", SCOPE_ADMIN, entries_delete, "deleteKey", "Revoke a key",
     .gives = &deletion_shape, .kind = CATALOG_KEY},
    {0},
};

const struct resource key_resource = {"keys", "Who may do what in a project.", routes, parameters};
