/* Commands of the form `mayfly NOUN VERB`, and the verbs that most of them have. */
#pragma once

#include "cli/api.h"
#include "cli/columns.h"
#include "cli/commands.h"
#include "schemas/field.h"

struct noun;

struct verb {
    const char *name;
    /* Gets "NOUN VERB" as argv[0], for cli_parse(). */
    int (*run)(const struct noun *noun, int argc, char **argv);
    const char *summary;
};

struct noun {
    const char *name; /* its routes are under /v1/NAMEs */
    const char *summary;
    const struct verb *verbs;     /* ends with {0} */
    const struct text_rule *rule; /* of the name of one */
    const struct column *columns;
};

int noun_run(const struct noun *noun, int argc, char **argv);

/* For a verb's table. */
int verb_list(const struct noun *noun, int argc, char **argv);
int verb_show(const struct noun *noun, int argc, char **argv);
int verb_remove(const struct noun *noun, int argc, char **argv);

/* POSTs to /v1/NOUNs/NAME/VERB, and shows the answer as a row. */
int verb_post(const struct noun *noun, int argc, char **argv);

/* "/v1/NOUNs/NAME", to be freed; NULL if `name` breaks the noun's rule. */
char *noun_path(const struct noun *noun, const char *name, struct error *err);

/* One request on a client of its own. It rides out an outage unless it is a POST with a body. */
bool verb_call(const char *method, const char *path, const json_t *body, struct api_reply *reply,
               struct error *err);

/* Every page of /v1/PLURAL, as one new list. */
json_t *verb_fetch_all(const char *plural, struct error *err);

void noun_print_row(const struct noun *noun, json_t *row);
