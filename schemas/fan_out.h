/* A step's `for_each`, and its items. */
#pragma once

#include "schemas/field.h"

#define FAN_OUT_MAX_ITEMS 100000

enum fan_out_kind {
    FAN_OUT_NONE,
    FAN_OUT_LIST,  /* `items`, or else `pages` */
    FAN_OUT_FILES, /* each file that the step `files` wrote */
    FAN_OUT_STEP,  /* each item of the step `step`, as its job ends */
};

struct fan_out {
    enum fan_out_kind kind;
    json_t *items; /* each is text, or an object that item_read() takes */
    const char *files, *step;

    /* A list that is too long for a message: blobs that each hold `page_size` items, as JSON. */
    json_t *pages;
    int64_t page_size, count;
};

extern const struct field_type field_fan_out;

/* The step that it takes its items from, or NULL. */
const char *fan_out_source(const struct fan_out *fan_out);

/* The page of an inline list that starts at `first`, as a new reference. */
json_t *fan_out_page(const struct fan_out *fan_out, size_t first, size_t page_size);

/* Borrows from its document. Any member may be NULL. */
struct item {
    const char *value;
    json_t *env, *inputs;
};

bool item_read(json_t *document, enum typing typing, struct item *item, struct error *err);
