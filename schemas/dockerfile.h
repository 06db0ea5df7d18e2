/* Dockerfiles, as far as mayfly builds them. No I/O, and any bytes may be given. */
#pragma once

#include <glib.h>
#include <jansson.h>

#include "lib/base/error.h"
#include "lib/base/units.h"

#define DOCKERFILE_MAX_BYTES (1 * MIB)
#define DOCKERFILE_MAX_INSTRUCTIONS 1000

enum instruction_kind {
    INSTRUCTION_FROM,
    INSTRUCTION_RUN,
    INSTRUCTION_COPY,
    INSTRUCTION_ENV,
    INSTRUCTION_ARG,
    INSTRUCTION_WORKDIR,
    INSTRUCTION_USER,
    INSTRUCTION_SHELL,
    INSTRUCTION_LABEL,
    INSTRUCTION_IGNORED, /* one that changes nothing that a job sees */
};

/* No variable in it has been substituted. */
struct instruction {
    enum instruction_kind kind;
    const char *name; /* "RUN" */
    size_t line;
    char *text;   /* all after the name and the options, on one line */
    GStrv words;  /* the items of a JSON list; or else `text`, split at spaces outside quotes */
    bool is_list; /* it is in JSON's form */
    char *chown, *chmod, *network; /* its options, or NULL */
};

struct dockerfile {
    char escape;
    GArray *instructions; /* ARGs, then the one FROM, then the rest */
};

/* One with no instructions. It frees the texts of those that are added. */
struct dockerfile *dockerfile_new(void);

/* An error's message starts with "line N: ", where there is a line to blame. */
struct dockerfile *dockerfile_parse(const char *text, size_t size, struct error *err);

/* For CLEANUP(): frees *dockerfile. */
void dockerfile_drop(struct dockerfile **dockerfile);

/*
 * Takes the quotes and escapes off a word, and substitutes $NAME, ${NAME} and ${NAME:-WORD} with
 * its kin (-, +, :+, ?, :?) from the object `variables`. Returns text to be freed.
 */
char *dockerfile_expand(const char *word, char escape, const json_t *variables, struct error *err);
