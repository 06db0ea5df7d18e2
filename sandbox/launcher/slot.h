/*
 * A slot is a range of host user and group ids that one keeper has to itself. Slots are claimed
 * with locks on a file in /run, so all the workers of a host share them, and a dead keeper's is
 * free.
 */
#pragma once

#include <sys/types.h>

#include "lib/base/error.h"

#define SLOT_COUNT 4000

struct slot {
    unsigned number;
    uid_t first_id; /* the host's id for the sandbox's root */
    int lock_fd;    /* closing it gives the slot up */
};

/* Opens the host's folder of locks, making it if need be. Returns -1 on failure. */
int slot_open_locks(struct error *err);

/* Claims a free slot: the lowest, unless the host has many sandboxes. */
bool slot_claim(struct slot *slot, int locks_fd, struct error *err);

/* Claims this one. ERROR_CONFLICT if it is taken. */
bool slot_claim_number(struct slot *slot, int locks_fd, unsigned number, struct error *err);

/* Gives the slot's ids to the new user namespace of process `pid`. */
bool slot_map_ids(const struct slot *slot, pid_t pid, struct error *err);

/* Returns an empty user namespace with the slot's ids, to id-map mounts with, or -1. */
int slot_open_id_map(const struct slot *slot, struct error *err);
