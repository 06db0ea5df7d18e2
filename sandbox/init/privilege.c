#include "sandbox/init/privilege.h"

#include <errno.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/base/array.h"

bool privilege_is_held(void)
{
    return prctl(PR_CAPBSET_READ, CAP_SYS_ADMIN) == 1;
}

bool privilege_drop_capability(unsigned capability, struct error *err)
{
    struct __user_cap_header_struct self = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
    if (prctl(PR_CAPBSET_DROP, capability) < 0 || syscall(SYS_capget, &self, sets) < 0) {
        return error_from_errno(err, "bound init's capabilities");
    }
    sets[CAP_TO_INDEX(capability)].effective &= ~CAP_TO_MASK(capability);
    sets[CAP_TO_INDEX(capability)].permitted &= ~CAP_TO_MASK(capability);
    return syscall(SYS_capset, &self, sets) == 0 || error_from_errno(err, "drop a capability");
}

bool privilege_keep_for_files(struct error *err)
{
    struct __user_cap_header_struct self = {.version = _LINUX_CAPABILITY_VERSION_3};
    uint32_t kept =
        CAP_TO_MASK(CAP_CHOWN) | CAP_TO_MASK(CAP_DAC_OVERRIDE) | CAP_TO_MASK(CAP_FOWNER);
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {
        {.effective = kept, .permitted = kept}};
    return syscall(SYS_capset, &self, sets) == 0 || error_from_errno(err, "keep capabilities");
}

/* Takes back the launcher's `lane_rules`. Its filter still holds, and checks the architecture. */
static bool refuse_mounts(struct error *err)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_mount, 4, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_mount_setattr, 3, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_unshare, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[0])),
        BPF_JUMP(BPF_JMP | BPF_JSET, CLONE_NEWNS, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | ENOSYS),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {ARRAY_LENGTH(code), code};
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) == 0 ||
           error_from_errno(err, "give up mounting");
}

bool privilege_renounce(struct error *err)
{
    return !privilege_is_held() ||
           (refuse_mounts(err) && privilege_drop_capability(CAP_SYS_ADMIN, err));
}
