/* What a job may reach. */
#pragma once

#include "schemas/field.h"

#define DESTINATIONS_MAX 256

enum network_mode {
    NETWORK_NONE,
    NETWORK_INTERNET,
    NETWORK_LISTED,
};

struct network {
    enum network_mode mode;
    json_t *allow; /* of NETWORK_LISTED: texts that destination_parse() takes */
};

/* Reads `none`, `internet` or {allow: [...]}. The field's `fallback` is a mode. */
extern const struct field_type field_network;

/* The item of a list of destinations. */
extern const struct field destination_field;

/* ERROR_FORBIDDEN if `wanted` reaches anything that `widest` does not. */
bool network_check_within(const struct network *wanted, const struct network *widest,
                          struct error *err);
