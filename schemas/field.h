/*
 * Field tables. One table says how a struct is read from a document, checked, written back and
 * described as JSON Schema. A struct that was read borrows its text and trees from the document.
 */
#pragma once

#include <stdint.h>

#include "schemas/document.h"

/* What a nullable number or choice holds when it has no value. */
#define FIELD_NONE (-1)

struct field;

struct field_type {
    bool (*read)(const struct field *field, json_t *value, enum typing typing, void *slot,
                 struct error *err);
    /* A new reference, or NULL if the slot holds nothing. */
    json_t *(*write)(const struct field *field, const void *slot);
    /* The JSON Schema of a value, as a new reference. */
    json_t *(*describe)(const struct field *field);
    /* Fills the slot of a field that was left out. May be NULL: the slot then stays zero. */
    void (*reset)(const struct field *field, void *slot);
};

struct text_rule {
    size_t longest;           /* in bytes */
    const char *first, *rest; /* character classes, as between a pattern's brackets; or NULL */
    bool (*accepts)(const char *text); /* a further test, or NULL */
    const char *shape;                 /* ends the sentence "... is not " */
    const char *pattern;               /* which all that `accepts` takes matches; or NULL */
    bool secret;                       /* so an error must not quote it */
};

struct table {
    const struct field *fields; /* ends with a field that has no name */
    size_t size;                /* of the struct */
    /* Rules that span fields. May be NULL. */
    bool (*check)(const void *object, struct error *err);
};

struct field {
    const char *name;
    const struct field_type *type;
    size_t offset;
    const char *help;
    const char *title; /* under which the OpenAPI document lists its schema; or NULL */
    bool required;
    bool sparse;           /* is left out, not written: a number at its fallback, an empty list */
    bool may_be_unlimited; /* a number that takes "unlimited" for its `max` */
    bool nullable;         /* is written as null, not left out, when it holds nothing */

    int64_t fallback, min, max;   /* of a number; `max` also bounds a list or a map */
    const char *fallback_text;    /* of text */
    const struct text_rule *rule; /* of text, or of a map's keys */
    const char *const *choices;   /* ends with NULL; `fallback` is an index */
    const struct table *table;    /* of an object */
    const struct field *item;     /* of a list or a map */
};

/* The types, and what the struct holds for each. */
extern const struct field_type field_text;     /* const char *, without NULs */
extern const struct field_type field_content;  /* json_t *, a string that may hold NULs */
extern const struct field_type field_choice;   /* an enum, in the order of `choices` */
extern const struct field_type field_flag;     /* bool, left out when false */
extern const struct field_type field_count;    /* int64_t */
extern const struct field_type field_size;     /* int64_t bytes */
extern const struct field_type field_duration; /* int64_t milliseconds */
extern const struct field_type field_cores;    /* int64_t thousandths of a core */
extern const struct field_type field_time;     /* int64_t ms since the epoch, or 0 */
extern const struct field_type field_object;   /* the struct of `table`, in place */
extern const struct field_type field_optional; /* the same; its first member is a bool: given? */
extern const struct field_type field_list;     /* json_t *, an array of `item` */
extern const struct field_type field_map;      /* json_t *, an object of `item` */

#define FIELD(kind, owner, member) \
    .name = #member, .type = &field_##kind, .offset = offsetof(struct owner, member)

/* For a member whose name carries a unit, or is taken in C. */
#define FIELD_AS(key, kind, owner, member) \
    .name = (key), .type = &field_##kind, .offset = offsetof(struct owner, member)

/*
 * Fills `object`, which must start zeroed. A null counts as left out. The items of lists and maps
 * are rewritten in `document` to their canonical form. On failure, err->field is the path at fault.
 */
bool table_read(const struct table *table, json_t *document, enum typing typing, void *object,
                struct error *err);

/* The same, strictly typed, for another's protocol: ignores the members that the table lacks. */
bool table_read_known(const struct table *table, json_t *document, void *object, struct error *err);

/* Adds the fields to the JSON object `into`, and returns it. */
json_t *table_write(const struct table *table, const void *object, json_t *into);

/* The JSON Schema of the field's value, as a new reference. */
json_t *field_describe(const struct field *field);

/* The JSON Schema of the table's object, as a new reference. */
json_t *table_describe(const struct table *table);

/* Fails with "must be WANTED, not a list", or whatever `value` is. */
bool field_mismatch(const json_t *value, const char *wanted, struct error *err);

/* Fails if the string `value` holds a NUL, behind which the rest of it would go unseen. */
bool field_check_no_nul(const json_t *value, struct error *err);

bool text_rule_check(const struct text_rule *rule, const char *text, size_t size,
                     struct error *err);
json_t *text_rule_describe(const struct text_rule *rule);

/* Fails with `complaint`, and the nearest of `names` to `word` or else all of them. */
bool field_suggest(const char *complaint, const char *word, const char *const *names,
                   struct error *err);
