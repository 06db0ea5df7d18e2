/* Finds the name that a mistyped word most likely meant. */
#pragma once

#include <stddef.h>

/* Start with {.word = typed}, then offer each right name. */
struct nearest {
    const char *word;
    const char *best; /* NULL until a name comes close enough; borrowed from the offer */
    size_t distance;
};

void nearest_offer(struct nearest *nearest, const char *name);
