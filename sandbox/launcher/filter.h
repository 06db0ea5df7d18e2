/* The seccomp allow-list. It is compiled once, and loaded into every sandbox. */
#pragma once

#include <linux/filter.h>

#include "lib/base/error.h"

#define FILTER_LENGTH_MAX 512

struct filter {
    bool asks; /* some calls are left to init to answer */
    unsigned short length;
    struct sock_filter code[FILTER_LENGTH_MAX];
};

enum filter_use {
    FILTER_FOR_JOB,
    FILTER_FOR_LANES,   /* also lets init make their namespaces and mounts */
    FILTER_FOR_PROGRAM, /* as a job's, but it asks no questions */
    FILTER_FOR_RUNSC,   /* as that, and lets gVisor confine itself and take over a link */
};

bool filter_compile(struct filter *filter, enum filter_use use, struct error *err);

/*
 * Needs CAP_SYS_ADMIN or no_new_privs, and holds for every descendant. From here on, somebody must
 * answer at INHERITED_QUESTIONS_FD, if it asks any.
 */
bool filter_load(const struct filter *filter, struct error *err);
