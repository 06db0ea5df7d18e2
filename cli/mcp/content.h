/*
 * The blocks of a tool's result. The first is its facts, as JSON. Each block is bounded, since it
 * goes into a model's context, and says if it was cut.
 */
#pragma once

#include "cli/api.h"
#include "lib/base/units.h"

#define CONTENT_IMAGES_MAX_BYTES (3 * MIB) /* of one result's together */

/* Puts the facts first. Takes the reference. */
void content_add_facts(json_t *content, json_t *facts);

/* A new object with those members of `from` that are not null or empty. `names` has spaces between.
 */
json_t *content_pick(const json_t *from, const char *names);

/* Sets facts[name] to what content_pick() takes of as many items as fit, and counts the rest. */
void content_list(json_t *facts, const char *name, const json_t *items, const char *names);

/* The start and the end of a stream of any length. Starts zeroed. */
struct excerpt {
    GString *kept;
    int64_t left_out_bytes;
};

void excerpt_add(struct excerpt *excerpt, const void *data, size_t size);
void excerpt_clear(struct excerpt *excerpt);

/* Adds "NAME:\nTEXT", unless the excerpt is empty. */
void content_add_excerpt(json_t *content, const char *name, struct excerpt *excerpt);

/* Adds the facts and a page of the file at an API's path, or all of it if it is an image. */
bool content_add_file(json_t *content, struct api *api, const char *path, int64_t offset,
                      struct error *err);

/* Adds the file under its name if it is an image, and otherwise nothing. */
bool content_add_image(json_t *content, struct api *api, const char *path, const char *name,
                       struct error *err);
