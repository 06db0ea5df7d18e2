#include "sandbox/launcher/gvisor/casing.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "lib/base/array.h"
#include "lib/base/cleanup.h"
#include "lib/wire/gvisor.h"
#include "sandbox/launcher/file.h"
#include "sandbox/launcher/home.h"
#include "sandbox/launcher/link.h"
#include "sandbox/launcher/mount.h"

#define CASING HOME_SLOT "/casing"
#define PRELOAD "/.mayfly-stat.so"
#define PRELOAD_LIST "floor/etc/ld.so.preload"
#define INERT (MS_NOSUID | MS_NODEV | MS_NOEXEC)

static bool make_file(const char *path, struct error *err)
{
    return mknod(path, S_IFREG | 0644, 0) == 0 || error_from_errno(err, "make %s", path);
}

/* No saved layer has these. The list lies lowest, so that a template's own is left to it. */
static bool add_own_files(struct root *root, struct error *err)
{
    root_stack_below(root, "floor");
    return make_file("skeleton" GVISOR_INIT, err) && make_file("skeleton" PRELOAD, err) &&
           folder_make(AT_FDCWD, "floor", 0755, root->owner, err) &&
           folder_make(AT_FDCWD, "floor/etc", 0755, root->owner, err) &&
           make_file(PRELOAD_LIST, err) && file_write(AT_FDCWD, PRELOAD_LIST, err, PRELOAD "\n") &&
           (chown(PRELOAD_LIST, root->owner, root->owner) == 0 ||
            error_from_errno(err, "give away " PRELOAD_LIST));
}

bool casing_prepare(struct root *root, bool has_network, struct error *err)
{
    static const char *const folders[] = {
        "usr", "dev", "sys", "proc", "whole-proc", "." GVISOR_BUNDLE, "." GVISOR_ROOT};
    AUTO_CLOSE int casing =
        folder_make(AT_FDCWD, CASING, 0755, 0, err) ? folder_open(AT_FDCWD, CASING, err) : -1;
    bool is_made = casing >= 0 && home_link_usr(casing, err);
    for (size_t i = 0; is_made && i < ARRAY_LENGTH(folders); i++) {
        is_made = folder_make(casing, folders[i], 0755, 0, err);
    }
    return is_made && mount_bind_as(CASING, CASING, MOUNT_ATTR_RDONLY, -1, err) &&
           add_own_files(root, err) &&
           (!has_network || root_add_device(root, "/dev/" TUN_NODE, TUN_DEVICE, err));
}

/* A resumed sandbox's files lie above the skeleton. A link there is covered, and never followed. */
static bool show_own_file(const char *source, const char *target, struct error *err)
{
    return mount_bind_as(source, target, MOUNT_ATTR_RDONLY, -1, err);
}

static bool add_jobs_root(const struct root *root, struct error *err)
{
    if (chdir("root") < 0) {
        return error_from_errno(err, "enter the job's root");
    }
    return root_show_mounts(root, err) && show_own_file(HOME_INIT, "." GVISOR_INIT, err) &&
           show_own_file(CASING_PRELOAD, "." PRELOAD, err) &&
           ((mount(".", CASING GVISOR_ROOT, NULL, MS_BIND | MS_REC, NULL) == 0 &&
             chdir(CASING) == 0) ||
            error_from_errno(err, "show runsc the job's root"));
}

/*
 * runsc takes the size of the machine from /proc/meminfo, and would take the network namespace for
 * the host's by a file in /proc/sys/net that newer kernels have in all. It mounts a /proc for each
 * of its parts, which the kernel allows only where there is one that has nothing covered.
 */
static bool add_proc(const struct root *root, struct error *err)
{
    return view_mount(&root->view, false, err) &&
           mount_bind(HOME_SLOT "/dev/pts", "proc/sys/net", err) &&
           mount_new("proc", "whole-proc", INERT, NULL, err);
}

bool casing_enter(const struct root *root, struct error *err)
{
    char options[64];
    snprintf(options, sizeof options, "mode=0755,size=1m,uid=%u,gid=%u", root->owner, root->owner);
    return add_jobs_root(root, err) && mount_bind("/usr", "usr", err) &&
           mount_bind(HOME_SLOT "/dev", "dev", err) && add_proc(root, err) &&
           mount_new("tmpfs", "." GVISOR_BUNDLE, INERT, options, err) && mount_pivot_here(err);
}
