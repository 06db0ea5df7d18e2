/* What E2B's SDKs ask to have built, and the Dockerfile that does the same. No I/O. */
#pragma once

#include "schemas/dockerfile.h"
#include "schemas/template.h"

#define RECIPE_MAX_BYTES DOCKERFILE_MAX_BYTES

/* The digest by which a client knows the files of a COPY. */
extern const struct text_rule files_hash_rule;

struct recipe_step {
    int type;
    json_t *args;
    const char *files_hash;
    bool force;
};

struct recipe {
    json_t *document;  /* owned; the other members borrow from it */
    const char *image; /* NULL if it starts from a template */
    const char *template;
    const char *start, *ready; /* or NULL */
    bool force;
    GArray *steps; /* of struct recipe_step */
};

/* Ignores the members that it does not know. */
struct recipe *recipe_read(json_t *document, struct error *err);

/* For CLEANUP(): frees *recipe, which may be NULL. */
void recipe_drop(struct recipe **recipe);

/* The template to start from, to be freed: for an image, the name that it must be imported as. */
char *recipe_origin(const struct recipe *recipe);

/*
 * The instructions that follow FROM, given the origin's manifest. The `line` of each is the number
 * of its step, from 1, or 0 if it prepares the origin.
 */
struct dockerfile *recipe_translate(const struct recipe *recipe, const struct manifest *origin);

/* That step on one line, to be freed. */
char *recipe_describe_step(const struct recipe *recipe, size_t number);

/* Whether that step must run though it has run before. */
bool recipe_forces(const struct recipe *recipe, size_t number);

/* The members of a template_order for its start and ready commands, as a new object. */
json_t *recipe_commands(const struct recipe *recipe);
