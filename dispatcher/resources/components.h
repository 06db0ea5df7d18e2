/* Turns shapes into the schemas of an OpenAPI document. */
#pragma once

#include "schemas/field.h"

/*
 * The shape's schema, as a new reference. Each part of it that has a title is put in `components`,
 * and referred to there.
 */
json_t *components_add(json_t *components, const struct field *shape);
