/*
 * Shapes: what the API takes and gives, for its description. A shape is a field without a name, and
 * one with a title is a component of the OpenAPI document. What a table reads or writes is
 * described by that table. An answer that is built by hand has fields that only describe.
 */
#pragma once

#include "schemas/field.h"

/* These only describe. */
extern const struct field_type field_shape;  /* as `item` */
extern const struct field_type field_real;   /* any number */
extern const struct field_type field_json;   /* any JSON */
extern const struct field_type field_either; /* one of the fields of `table` */
extern const struct field_type field_media;  /* not JSON: `name` is its type, `item` each part */

/* A member of an answer. `kind` is one of the above, or of field.h. */
#define ALWAYS(key, kind) .name = (key), .type = &field_##kind, .required = true
#define NULLABLE(key, kind) ALWAYS(key, kind), .nullable = true
#define SOMETIMES(key, kind) .name = (key), .type = &field_##kind

#define TABLE_OF(members) (&(const struct table){.fields = (members)})

/* An object with these members, which end with {0}. With `.item`, it has that shape's too. */
#define SHAPE(called, members) .title = (called), .type = &field_object, .table = TABLE_OF(members)

/* The object that a table reads or writes. */
#define SHAPE_OF(called, of) .title = (called), .type = &field_object, .table = &(of)

/* A body that is not JSON. */
#define MEDIA(content_type) .name = (content_type), .type = &field_media

extern const struct field any_text, any_count, any_bytes;
