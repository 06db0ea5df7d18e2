/* Mounts, with errors that say which. */
#pragma once

#include <stdint.h>
#include <sys/mount.h>

#include "lib/base/error.h"

#define DATA_REMEDY "put worker.data on ext4, XFS or Btrfs; in a container, on a volume"

/* Moves the caller into a mount namespace of its own, which exchanges no mounts with any other. */
bool mount_unshare(struct error *err);

bool mount_new(const char *type, const char *target, unsigned long flags, const char *options,
               struct error *err);

/* Shows `source` at `target`, without the mounts below it, and with the flags that it has. */
bool mount_bind(const char *source, const char *target, struct error *err);

/* The same, adding MOUNT_ATTR_ flags. Unless it is -1, `id_map` is a user namespace to map ids by.
 */
bool mount_bind_as(const char *source, const char *target, uint64_t attributes, int id_map,
                   struct error *err);

/* Adds MOUNT_ATTR_ flags to the mount at `path`. */
bool mount_restrict(const char *path, uint64_t attributes, struct error *err);

/* Takes them away. */
bool mount_permit(const char *path, uint64_t attributes, struct error *err);

/* Makes the working directory the root, and lets go of every mount that is not below it. */
bool mount_pivot_here(struct error *err);
