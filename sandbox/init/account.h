/* Users and groups, as the sandbox's own /etc/passwd and /etc/group name them. For children only.
 */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "lib/base/error.h"

#define ACCOUNT_GROUPS_MAX 64

struct account {
    uid_t uid;
    gid_t gid;
    gid_t groups[ACCOUNT_GROUPS_MAX];
    size_t group_count;
    char name[256];  /* "" if /etc/passwd does not list it */
    char home[1024]; /* likewise */
};

/* Opens /etc/passwd or /etc/group. NULL stands for an empty table. */
FILE *account_open_table(const char *path);
void account_close_table(FILE **table);

/*
 * Reads USER or USER:GROUP, each a name or a number, as Docker does. "" is SANDBOX_USER_ID, for
 * which no file is read. ERROR_INVALID if there is no such name.
 */
bool account_find(const char *spec, struct account *account, struct error *err);

/* Gives up what is init's, gives the account the standard streams, and becomes it. */
bool account_become(const char *spec, struct account *account, struct error *err);

/* The same for a job, whose account also gets /job. */
bool account_assume(const char *spec, struct account *account, struct error *err);
