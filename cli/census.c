/* A hash table with linear probing, which is never more than half full. */
#include "cli/census.h"

#include <glib.h>
#include <string.h>

#include "lib/base/cleanup.h"

#define FIRST_BITS 12
#define SLOTS_PER_LOOK 8
#define SLOTS_PER_MOVE 1024

void census_clear(struct census *census)
{
    if (census->bits > 0) {
        close(census->fd);
    }
    *census = (struct census){0};
}

static bool fail(struct error *err)
{
    return error_from_errno(err, "keep track of the jobs in %s (TMPDIR names another folder)",
                            g_get_tmp_dir());
}

/* Slots past the file's end are empty, so that a probe runs on and never wraps. */
static ssize_t read_slots(const struct census *census, uint64_t first, struct sighting *slots,
                          size_t count)
{
    memset(slots, 0, count * sizeof *slots);
    return pread(census->fd, slots, count * sizeof *slots, (off_t)(first * sizeof *slots));
}

/* Finds the slot that holds the fingerprint, or else the empty one where it belongs. */
static bool locate(const struct census *census, const struct fingerprint *wanted, uint64_t *index,
                   struct sighting *found, struct error *err)
{
    memcpy(index, wanted->bytes, sizeof *index);
    *index >>= 64 - census->bits;
    struct sighting slots[SLOTS_PER_LOOK];
    while (read_slots(census, *index, slots, SLOTS_PER_LOOK) >= 0) {
        for (size_t i = 0; i < SLOTS_PER_LOOK; i++, ++*index) {
            if (slots[i].count == 0 || memcmp(&slots[i].fingerprint, wanted, sizeof *wanted) == 0) {
                *found = slots[i];
                return true;
            }
        }
    }
    return fail(err);
}

static bool write_slot(const struct census *census, uint64_t index, const struct sighting *slot,
                       struct error *err)
{
    errno = ENOSPC; /* what a short write means */
    return pwrite(census->fd, slot, sizeof *slot, (off_t)(index * sizeof *slot)) == sizeof *slot ||
           fail(err);
}

static bool copy_slots(const struct census *from, const struct census *to, struct error *err)
{
    struct sighting slots[SLOTS_PER_MOVE];
    ssize_t got;
    for (uint64_t first = 0; (got = read_slots(from, first, slots, SLOTS_PER_MOVE)) > 0;
         first += SLOTS_PER_MOVE) {
        for (size_t i = 0; i < SLOTS_PER_MOVE; i++) {
            uint64_t index;
            struct sighting empty;
            if (slots[i].count > 0 && !(locate(to, &slots[i].fingerprint, &index, &empty, err) &&
                                        write_slot(to, index, &slots[i], err))) {
                return false;
            }
        }
    }
    return got == 0 || fail(err);
}

static bool grow(struct census *census, struct error *err)
{
    g_autofree char *path = g_build_filename(g_get_tmp_dir(), "mayfly-XXXXXX", NULL);
    AUTO_CLOSE int fd = g_mkstemp(path);
    if (fd < 0 || unlink(path) < 0) {
        return fail(err);
    }
    struct census larger = {fd, MAX(census->bits + 1, FIRST_BITS), census->distinct};
    if (census->bits > 0 && !copy_slots(census, &larger, err)) {
        return false;
    }
    census_clear(census);
    *census = larger;
    fd_steal(&fd);
    return true;
}

bool census_add(struct census *census, struct sighting *sighting, struct error *err)
{
    uint64_t index;
    struct sighting known;
    bool has_room = census->distinct < (UINT64_C(1) << census->bits) / 2;
    if (!(has_room || grow(census, err)) ||
        !locate(census, &sighting->fingerprint, &index, &known, err)) {
        return false;
    }
    census->distinct += known.count == 0;
    sighting->count = known.count + 1;
    sighting->first_place = known.count > 0 ? known.first_place : sighting->first_place;
    return write_slot(census, index, sighting, err);
}

bool census_find(const struct census *census, struct sighting *sighting, struct error *err)
{
    uint64_t index;
    struct sighting known = {0};
    if (census->bits > 0 && !locate(census, &sighting->fingerprint, &index, &known, err)) {
        return false;
    }
    sighting->count = known.count;
    sighting->first_place = known.first_place;
    return true;
}
