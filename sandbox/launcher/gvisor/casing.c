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
#define INERT (MS_NOSUID | MS_NODEV | MS_NOEXEC)

bool casing_prepare(const struct root *root, bool has_network, struct error *err)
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
           (mknod("skeleton" GVISOR_INIT, S_IFREG, 0) == 0 ||
            error_from_errno(err, "make a place for init")) &&
           (!has_network || root_add_device(root, "/dev/" TUN_NODE, TUN_DEVICE, err));
}

static bool add_jobs_root(const struct root *root, struct error *err)
{
    if (chdir("root") < 0) {
        return error_from_errno(err, "enter the job's root");
    }
    return root_show_mounts(root, err) && mount_bind(HOME_INIT, "." GVISOR_INIT, err) &&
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
