/*
 * Shapes: what the API takes and gives, for its description. A shape is a field without a name, and
 * one with a title is a component of the OpenAPI document. What a table reads or writes is
 * described by that table. An answer that is built by hand has fields that only describe.
 */
#pragma once

#include "schemas/field.h"

/* These only describe. */
extern const struct field_type field_shape;   /* as `item` */
extern const struct field_type field_members; /* the fields of `table`, over those of `item` */
extern const struct field_type field_written; /* what table_write() makes of `table` */
extern const struct field_type field_either;  /* one of the fields of `table` */
extern const struct field_type field_real;    /* any number */
extern const struct field_type field_json;    /* any JSON */
extern const struct field_type field_media;   /* not JSON: `name` is its type, `item` each part */

/* A member. `kind` is one of the above, or of field.h. */
#define ALWAYS(key, kind) .name = (key), .type = &field_##kind, .required = true
#define NULLABLE(key, kind) ALWAYS(key, kind), .nullable = true
#define SOMETIMES(key, kind) .name = (key), .type = &field_##kind
#define NEVER(key) .name = (key) /* though the shape beneath has it */

#define TABLE_OF(members) (&(const struct table){.fields = (members)})

/* An object with these members, which end with {0}. With `.item`, it has that shape's too. */
#define SHAPE(called, members) .title = (called), .type = &field_members, .table = TABLE_OF(members)

/* One of these shapes, which end with {0}. FORM() names one that is defined elsewhere. */
#define FORM(shape) .type = &field_shape, .item = &(shape)
#define EITHER(called, forms) .title = (called), .type = &field_either, .table = TABLE_OF(forms)

/* What a table reads, and what it writes. */
#define SHAPE_OF(called, of) .title = (called), .type = &field_object, .table = &(of)
#define WRITTEN(called, by) .title = (called), .type = &field_written, .table = &(by)

/* What a function describes. */
#define DESCRIBED(called, by)                             \
    .title = (called), .type = &(const struct field_type) \
    {                                                     \
        .describe = (by)                                  \
    }

/* A body that is not JSON. */
#define MEDIA(content_type) .name = (content_type), .type = &field_media

extern const struct field any_text, any_count, any_time, any_bytes, any_tar;

/*
 * As table_describe(), but of what the table writes: it requires what is never left out, and lets
 * pass what later releases add.
 */
json_t *table_describe_written(const struct table *table);

/* Says whether an object's schema requires this property. */
void schema_require(json_t *schema, const char *name, bool is_required);
