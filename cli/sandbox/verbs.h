/* The verbs of `mayfly sandbox` that have files of their own, and what they share. */
#pragma once

#include "cli/field_options.h"
#include "cli/options.h"
#include "cli/sandbox/box.h"
#include "cli/verbs.h"

typedef int verb_fn(const struct noun *noun, int argc, char **argv);

verb_fn verb_sandbox_create, verb_sandbox_shell, verb_sandbox_exec, verb_sandbox_logs,
    verb_sandbox_signal;
verb_fn verb_sandbox_cp, verb_sandbox_ls, verb_sandbox_rm, verb_sandbox_mv, verb_sandbox_watch;

#define OPTION_FILES_USER(slot) OPTION_TEXT("user", 'u', slot, "NAME", "Act as this account")

/* A request whose answer is printed as JSON, or else by `show`, which may be NULL. */
struct request {
    const char *method, *route;
    const json_t *body;
    void (*show)(json_t *answer);
};

/* Returns the exit status. */
int sandbox_request(const char *id, struct request request, bool as_json);

/* The checked order of a file, which may be NULL, and the options. Prints a mistake in either. */
json_t *sandbox_order(const char *path, const struct field_words *words, int *status);
