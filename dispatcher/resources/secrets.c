#include "dispatcher/resources/resources.h"

static const struct field parameters[] = {
    {PARAMETER("id", text), .rule = &secret_name_rule, .help = "The secret's name."},
    {0},
};

static const struct field change = {SHAPE_OF("SecretChange", secret_order_table)};

static const struct field order_fields[] = {
    {ALWAYS("name", text), .rule = &secret_name_rule, .help = "What jobs name it by."},
    {0},
};
static const struct field order = {SHAPE("SecretOrder", order_fields), .item = &change};

static const struct field secret_fields[] = {
    {ALWAYS("name", text), .help = "What jobs name it by."},
    {ALWAYS("updated_at", time), .help = "When it was last set."},
    {0},
};
static const struct field secret = {SHAPE("Secret", secret_fields)};

static const struct field page_fields[] = {
    {ALWAYS("secrets", list), .item = &secret, .help = "By name."},
    {NEXT_PAGE},
    {0},
};
static const struct field page = {SHAPE("SecretPage", page_fields)};

static const struct route routes[] = {
    {"GET", "/v1/secrets", SCOPE_ADMIN, entries_list, "listSecrets", "List secrets",
     .parameters = {"cursor"}, .gives = &page, .kind = CATALOG_SECRET},
    {"POST", "/v1/secrets", SCOPE_ADMIN, secrets_store, "createSecret", "Make a secret",
     .takes = &order, .gives = &secret, .statuses = {201, 409, 429}, .kind = CATALOG_SECRET},
    {"GET", "/v1/secrets/{id}", SCOPE_ADMIN, entries_show, "getSecret",
     "Show a secret, without its value", .gives = &secret, .kind = CATALOG_SECRET},
    {"PUT", "/v1/secrets/{id}", SCOPE_ADMIN, secrets_store, "setSecret", "Make or replace a secret",
     .takes = &change, .gives = &secret, .statuses = {201, 200, 429}, .kind = CATALOG_SECRET},
    {"DELETE", "/v1/secrets/{id}", SCOPE_ADMIN, entries_delete, "deleteSecret", "Delete a secret",
     .gives = &deletion_shape, .kind = CATALOG_SECRET},
    {0},
};

const struct resource secret_resource = {"secrets", "Values that jobs get and no route shows.",
                                         routes, parameters};
