#include "sandbox/launcher/mount.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/syscall.h>

#include "lib/base/cleanup.h"

bool mount_unshare(struct error *err)
{
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0) {
        return error_from_errno(err, "make a mount namespace (a container must be privileged)");
    }
    return true;
}

bool mount_new(const char *type, const char *target, unsigned long flags, const char *options,
               struct error *err)
{
    return mount(type, target, type, flags, options) == 0 ||
           error_from_errno(err, "mount %s at %s%s", type, target,
                            errno == ENODEV ? " (load its module with modprobe)" : "");
}

bool mount_bind(const char *source, const char *target, struct error *err)
{
    return mount(source, target, NULL, MS_BIND, NULL) == 0 ||
           error_from_errno(err, "bind %s to %s", source, target);
}

bool mount_bind_as(const char *source, const char *target, uint64_t attributes, int id_map,
                   struct error *err)
{
    AUTO_CLOSE int tree = open_tree(AT_FDCWD, source, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    if (tree < 0) {
        return error_from_errno(err, "open %s", source);
    }
    struct mount_attr change = {.attr_set = attributes};
    if (id_map >= 0) {
        change.attr_set |= MOUNT_ATTR_IDMAP;
        change.userns_fd = (unsigned)id_map;
    }
    if (mount_setattr(tree, "", AT_EMPTY_PATH, &change, sizeof change) < 0) {
        return error_from_errno(err, id_map >= 0 ? "id-map %s (" DATA_REMEDY ")" : "restrict %s",
                                source);
    }
    return move_mount(tree, "", AT_FDCWD, target, MOVE_MOUNT_F_EMPTY_PATH) == 0 ||
           error_from_errno(err, "bind %s to %s", source, target);
}

bool mount_restrict(const char *path, uint64_t attributes, struct error *err)
{
    struct mount_attr change = {.attr_set = attributes};
    return mount_setattr(AT_FDCWD, path, 0, &change, sizeof change) == 0 ||
           error_from_errno(err, "restrict %s", path);
}

bool mount_permit(const char *path, uint64_t attributes, struct error *err)
{
    struct mount_attr change = {.attr_clr = attributes};
    return mount_setattr(AT_FDCWD, path, 0, &change, sizeof change) == 0 ||
           error_from_errno(err, "lift a restriction of %s", path);
}

bool mount_pivot_here(struct error *err)
{
    /* The old root lands on top of the new one, so no folder is needed to park it in. */
    if (syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 || chdir("/") < 0) {
        return error_from_errno(err, "change the root");
    }
    return true;
}
