/* The `e2b` runtime: sandboxes in a hosted account, each with a thread here as its keeper. */
#pragma once

#include "worker/runtimes/e2b/service.h"

struct hosted {
    const struct e2b_settings *settings;
    GBytes *init;              /* the program */
    struct rental_terms usual; /* the template's, once the trial has had a sandbox */
    atomic_bool is_closing;
    GMutex lock; /* of the rest */
    GHashTable *refusals;
    int64_t refusals_until_ms;
    GCond keeper_ended;
    size_t keepers;
};

/* Checks the settings, which it borrows, and reads mayfly-init. It sends nothing yet. */
struct hosted *hosted_new(const struct worker_settings *settings, struct error *err);

/* Waits for its keepers, which stop trying again. Accepts NULL. */
void hosted_free(struct hosted *hosted);

/*
 * A keeper_opener for a struct hosted. An order of no cores is the trial, which must come first: it
 * takes the template as it is. If a keeper fails with an error that has a field, the order is to
 * blame.
 */
int hosted_open_keeper(void *context, struct error *err);

/* For a minute or less, terms that were refused are refused again, with no sandbox to pay for. */
void hosted_note_refusal(struct hosted *hosted, const struct rental_terms *terms,
                         const struct error *refusal);
bool hosted_may_ask(struct hosted *hosted, const struct rental_terms *terms, struct error *err);

/* Blocks until every keeper that has been freed has deleted its sandbox. Free them all first. */
void hosted_await_keepers(struct hosted *hosted);
