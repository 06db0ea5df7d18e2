/* What is told of a file. */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "sandbox/init/files/talk.h"

/* Metadata is kept in extended attributes, under the names by which E2B's users know them. */
#define METADATA_PREFIX "user.e2b."

/* Holds the texts of the facts that were last gathered with it. All zeroes is a new one. */
struct facts_text {
    struct id_name {
        bool is_known;
        unsigned id;
        char name[64];
    } owner, group;
    char target[PATH_MAX], resolved[PATH_MAX];
    char metadata[FILE_METADATA_MAX];
};

/* Borrows `path`. Leaves out what cannot be read. */
struct file_facts facts_gather(const char *path, const struct stat *status,
                               struct facts_text *text);

/* ERROR_INVALID, which says what else it is. */
bool facts_check_regular(const char *path, const struct stat *status, struct error *err);

/* Puts the facts of `path`: of a link, and not of its target. */
bool facts_tell(struct talk *talk, const char *path, struct error *err);

/* Likewise, but it must be a folder, or a link to one, whose facts are then put. */
bool facts_tell_folder(struct talk *talk, const char *path, struct error *err);
