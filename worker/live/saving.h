/* A live sandbox's files, on their way to the object store and back. */
#pragma once

#include "lib/digest/digest.h"
#include "worker/live/live.h"

enum saving_kind {
    SAVING_SNAPSHOT, /* its processes stand still meanwhile, and then go on */
    SAVING_PAUSE,    /* they stay still after a success, so that nothing is written and lost */
};

/* Gets the digest of a template, or else `err`, after which the sandbox runs as before. */
typedef void saving_done(void *context, const struct digest_hex *template, const struct error *err);

/*
 * Stores what it has changed as a layer, and a template that is its own with that layer on top.
 * Several may be asked for at once. `done` does not fire once the ties are cut.
 */
void saving_start(struct live *live, enum saving_kind kind, saving_done *done, void *context);

/* After a SAVING_PAUSE that could not be recorded: lets its processes go on. */
void saving_thaw(struct live *live);

/*
 * Of a sandbox that has just become ready: makes the top layer of that
 * template its changes, so that pauses never pile layers up. Only after `done` may tasks start, or
 * its gateway be taken. `done` does not fire once the ties are cut.
 */
void saving_restore(struct live *live, const char *template_hex,
                    void (*done)(void *context, const struct error *err), void *context);
