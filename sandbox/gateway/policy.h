/* Decides what the sandbox may look up and reach, and notes what it may not. */
#pragma once

#include "lib/net/gateway.h"
#include "lib/net/guard.h"
#include "lib/net/ip.h"
#include "sandbox/gateway/loop.h"

#define SIGHTINGS_MAX 4096

/* An address that the host's resolver gave for a name. */
struct sighting {
    struct address address;
    uint64_t used; /* on the policy's count of uses */
};

struct policy {
    const struct gateway_policy *rules; /* a mapping of `rules_size` bytes */
    size_t rules_size;
    struct destinations listed;
    struct guard guard;
    int routes_fd;
    struct allowance openings;
    struct gateway_report report;

    uint64_t uses;
    size_t sighting_count;
    struct sighting sightings[SIGHTINGS_MAX];
    char names[SIGHTINGS_MAX][HOST_NAME_LONGEST + 1]; /* of each sighting */
};

/* `policy` is all zeroes. */
bool policy_init(struct policy *policy, struct error *err);

/* Replaces the rules with those in the file. Nothing else may be called before it. */
bool policy_load(struct policy *policy, int fd, struct error *err);

bool policy_resolves(const struct policy *policy, const char *name);

/* From now on the address counts as the name's. The sighting longest unused makes room. */
void policy_learn(struct policy *policy, const char *name, const struct address *address);

/* Notes the reason if not. */
bool policy_reaches(struct policy *policy, const struct endpoint *target);

/* Counts a new socket on the host against the sandbox's rate. If that is spent, it must wait. */
bool policy_may_open(struct policy *policy, const struct loop *loop);

/* Adds a sentence to the next report, unless it is there already. */
PRINTF_LIKE(2) void policy_note(struct policy *policy, const char *format, ...);
