/* The members of the JSON objects that a server answers with. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* Each gives "" or 0 if the member is missing or of another type. */
const char *member_text(const json_t *object, const char *name);
int64_t member_number(const json_t *object, const char *name);

struct span {
    const char *start, *end;
};

/*
 * Finds a member's value in an object's text without parsing it, for values that jansson would
 * round or refuse, such as very large numbers.
 */
bool member_find_text(GBytes *object, const char *name, struct span *value);

/* One line of JSON Lines, as a new reference; or NULL. */
json_t *member_parse_line(struct span line);
