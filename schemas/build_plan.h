/*
 * What a Dockerfile asks of the fleet, step by step. No I/O: whoever builds runs each step's job,
 * makes a template of its order and its layer, and comes back with that for the next step.
 */
#pragma once

#include "lib/digest/digest.h"
#include "schemas/dockerfile.h"
#include "schemas/template.h"

struct build_plan;

/* Borrows both. `arguments` is an object of strings, with values for the ARGs. */
struct build_plan *build_plan_new(const struct dockerfile *dockerfile, const json_t *arguments);

/* For CLEANUP(): frees *plan. */
void build_plan_drop(struct build_plan **plan);

/* Starts zeroed, and owns its members. */
struct build_step {
    const struct instruction *instruction; /* NULL after the last */
    char *from;                            /* of FROM: the template or image that it names */
    json_t *order; /* the members of a template_order that it sets; NULL if it changes nothing */
    json_t *job;   /* NULL if it adds no layer. It lacks id, template, limits and network */
    GStrv sources; /* of COPY: patterns in the build's folder */
    bool may_use_network;
};

void build_step_clear(struct build_step *step);

/* `parent` is the template so far, or NULL for none. An error's message starts with "line N: ". */
bool build_plan_next(struct build_plan *plan, const struct manifest *parent,
                     struct build_step *step, struct error *err);

/* What a COPY's sources came to. */
struct build_files {
    const char *blob; /* a tar archive: the files that matched, and the folders' members */
    size_t matches;
    const char *lone_file; /* its name, if the only match is a file; else NULL */
    const char *member;    /* or else the path of the one file or folder in it to copy; or NULL */
};

bool build_step_give_files(struct build_step *step, struct build_files files, struct error *err);

/*
 * Equal for steps that may stand in for each other, once the job has been given its network and
 * secrets. `parent` is "sha256:...", or NULL.
 */
struct digest_hex build_step_key(const struct build_step *step, const char *parent);

/* After the last step: one of the `arguments` that no ARG has asked for, or NULL. */
const char *build_plan_unused_argument(const struct build_plan *plan);
