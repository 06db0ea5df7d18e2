/* The seccomp allow-list. It is compiled once, and loaded into every sandbox. */
#pragma once

#include <linux/filter.h>

#include "lib/base/error.h"

#define FILTER_LENGTH_MAX 512

struct filter {
    unsigned short length;
    struct sock_filter code[FILTER_LENGTH_MAX];
};

/* One that is for lanes also lets init make their namespaces and mounts. */
bool filter_compile(struct filter *filter, bool is_for_lanes, struct error *err);

/*
 * Needs CAP_SYS_ADMIN or no_new_privs, and holds for every descendant. From here on, somebody must
 * answer at INHERITED_QUESTIONS_FD.
 */
bool filter_load(const struct filter *filter, struct error *err);
