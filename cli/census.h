/* How often each of any number of things has been seen. It is kept in a file, not in memory. */
#pragma once

#include <stdint.h>

#include "lib/base/error.h"

/* Part of a SHA-256. */
struct fingerprint {
    uint8_t bytes[16];
};

struct sighting {
    struct fingerprint fingerprint;
    uint32_t count; /* 0 if it has not been seen */
    uint32_t first_place;
};

/* Starts zeroed. Its file has no name, is in TMPDIR, and takes up to 100 bytes for each thing. */
struct census {
    int fd;
    int bits; /* of a slot's number; 0 until there is a file */
    uint64_t distinct;
};

void census_clear(struct census *census);

/* Counts sighting->fingerprint, as seen at sighting->first_place, and fills in all that is known.
 */
bool census_add(struct census *census, struct sighting *sighting, struct error *err);

/* Fills in the sighting without counting it. */
bool census_find(const struct census *census, struct sighting *sighting, struct error *err);
