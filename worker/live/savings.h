/* What the savings and restorings of one worker share. */
#pragma once

#include <glib.h>

#include "worker/live/turns.h"

struct savings {
    struct turns *outward, *inward; /* apart, so that no drain holds up a resume */
    GHashTable *by_sandbox;         /* from struct live to what saving.c has of it */
};

struct savings *savings_new(struct event_base *base, struct error *err);

/* After every live sandbox has ended. May run the loop. Accepts NULL. */
void savings_free(struct savings *savings);
