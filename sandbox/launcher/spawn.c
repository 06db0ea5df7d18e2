#include "sandbox/launcher/spawn.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/securebits.h>
#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "lib/base/cleanup.h"
#include "lib/wire/packet.h"
#include "sandbox/launcher/file.h"
#include "sandbox/launcher/home.h"

#define HOSTNAME "mayfly"

/* When the host itself runs out of memory, sandboxes go before the worker does. */
#define OOM_SCORE "500"

/* What root needs to install packages and change users. They reach only the sandbox's own ids. */
#define KEPT_CAPABILITIES                                                            \
    (CAPABILITY(CAP_CHOWN) | CAPABILITY(CAP_DAC_OVERRIDE) | CAPABILITY(CAP_FOWNER) | \
     CAPABILITY(CAP_FSETID) | CAPABILITY(CAP_KILL) | CAPABILITY(CAP_SETGID) |        \
     CAPABILITY(CAP_SETUID) | CAPABILITY(CAP_SETPCAP) | CAPABILITY(CAP_SETFCAP) |    \
     CAPABILITY(CAP_NET_BIND_SERVICE) | CAPABILITY(CAP_SYS_CHROOT))

/* What the child and its keeper tell each other. An error of kind 0 means "your turn". */
static bool pass_turn(int socket, struct error *err)
{
    return packet_send(socket, &(struct error){0}, sizeof(struct error), -1, err);
}

static bool await_turn(int socket, struct error *err)
{
    struct error news;
    if (!packet_receive(socket, &news, sizeof news, NULL, err)) {
        return false;
    }
    *err = news;
    return news.kind == 0;
}

/*
 * The mount and pid namespaces were made before this, so they belong to the host's root, and the
 * sandbox's root has no say over them.
 */
static bool enter_namespaces(const struct slot *slot, struct error *err)
{
    /*
     * A user namespace is made as the slot's user, so that what the kernel counts for each user
     * (inotify instances, queued signals) is not drawn from the allowance of the host's root.
     */
    uid_t id = slot->first_id;
    if (prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) < 0 || setresgid(id, id, id) < 0 ||
        setresuid(id, id, id) < 0) {
        return error_from_errno(err, "become user %u", id);
    }
    if (unshare(CLONE_NEWUSER | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP) < 0) {
        return error_from_errno(err, "make namespaces (see the sysctls user.max_*_namespaces)");
    }
    /* Only now, as a change of user undoes it. If the keeper is dead already, our turn never comes.
     */
    return prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 || error_from_errno(err, "follow the keeper");
}

static bool furnish_namespaces(struct error *err)
{
    if (sethostname(HOSTNAME, strlen(HOSTNAME)) < 0 || setdomainname("", 0) < 0) {
        return error_from_errno(err, "set the host name");
    }
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || ioctl(fd, SIOCSIFFLAGS, &loopback) < 0) {
        return error_from_errno(err, "bring up the loopback interface");
    }
    return true;
}

/* At exec, root gets exactly the bounding set. Init keeps what it has more from its children. */
static bool bound_capabilities(const struct blueprint *blueprint, struct error *err)
{
    uint64_t inits = KEPT_CAPABILITIES | CAPABILITY(CAP_SYS_PTRACE) |
                     (blueprint->root->has_lanes ? CAPABILITY(CAP_SYS_ADMIN) : 0);
    uint64_t kept = blueprint->program ? blueprint->program->capabilities : inits;
    for (unsigned long capability = 0; capability < 64; capability++) {
        if (!(kept & CAPABILITY(capability)) && prctl(PR_CAPBSET_DROP, capability) < 0) {
            /* EINVAL is the end of the capabilities that this kernel has. */
            return errno == EINVAL || error_from_errno(err, "drop capabilities");
        }
    }
    return true;
}

/*
 * Where it works, a set-user-id program gains the bounding set at most, and no id but the
 * sandbox's own, since the kernel ignores the bit on a file whose owner has none there.
 */
static bool forbid_gains(const struct root *root, struct error *err)
{
    return root->allows_set_id || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 ||
           error_from_errno(err, "set no_new_privs");
}

/*
 * Every other descriptor closes on exec. The keeper's are all above these numbers, so none that is
 * still needed is overwritten: see host_prepare().
 */
static bool hand_over_descriptors(const struct blueprint *blueprint, int channel_fd, int log_end,
                                  struct error *err)
{
    const struct cgroup *cgroup = blueprint->cgroup;
    AUTO_CLOSE int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    bool done = null >= 0 && (channel_fd < 0 || dup2(channel_fd, INHERITED_SOCKET_FD) >= 0);
    for (int fd = STDIN_FILENO; done && fd <= STDERR_FILENO; fd++) {
        done = dup2(null, fd) >= 0;
    }
    if (done && blueprint->program) {
        return program_hand_over(blueprint->program, log_end, err);
    }
    for (size_t tree = 0; done && tree < cgroup->hierarchy->tree_count; tree++) {
        done = dup2(cgroup->work_doors[tree], INHERITED_SOCKET_FD + 1 + (int)tree) >= 0;
    }
    return done || error_from_errno(err, "give init its descriptors");
}

static enum leaf leaf_of(const struct blueprint *blueprint)
{
    return blueprint->program ? LEAF_WORK : LEAF_INIT;
}

static bool enter_root(const struct blueprint *blueprint, struct error *err)
{
    const struct program *program = blueprint->program;
    return (program && program->enter_root ? program->enter_root : root_enter)(blueprint->root,
                                                                               err);
}

/* Returns only if it fails. */
static void become_first(const struct blueprint *blueprint, int channel_fd, int log_end, int keeper,
                         struct error *err)
{
    static const char *const init_argv[] = {"mayfly-init", NULL};
    const char *const *argv = blueprint->program ? blueprint->program->argv : init_argv;
    const char *path = blueprint->program ? argv[0] : HOME_INIT;
    AUTO_CLOSE int program = open(path, O_PATH | O_CLOEXEC);
    if (program < 0) {
        error_record_errno(err, "open %s", path);
        return;
    }
    if (!cgroup_join(blueprint->cgroup, leaf_of(blueprint), err) ||
        !file_write(AT_FDCWD, "/proc/self/oom_score_adj", err, OOM_SCORE) ||
        !enter_root(blueprint, err) || !enter_namespaces(blueprint->slot, err) ||
        !pass_turn(keeper, err) || !furnish_namespaces(err) ||
        !bound_capabilities(blueprint, err) ||
        !hand_over_descriptors(blueprint, channel_fd, log_end, err) ||
        !forbid_gains(blueprint->root, err) || !filter_load(blueprint->filter, err) ||
        !await_turn(keeper, err)) {
        return;
    }
    umask(022);
    char *const no_env[] = {NULL};
    execveat(program, "", (char *const *)argv, no_env, AT_EMPTY_PATH);
    error_record_errno(err, "execute %s", argv[0]);
}

bool spawn_sandbox(const struct blueprint *blueprint, int channel_fd, pid_t *pid, struct error *err)
{
    *pid = 0;
    AUTO_CLOSE int ours = -1;
    AUTO_CLOSE int theirs = -1;
    AUTO_CLOSE int log_end = blueprint->program ? program_open_log(blueprint->program, err) : -1;
    if ((blueprint->program && log_end < 0) || !packet_pair(&ours, &theirs, err)) {
        return false;
    }
    pid_t child = cgroup_fork(blueprint->cgroup, leaf_of(blueprint), CLONE_NEWNS | CLONE_NEWPID);
    if (child < 0) {
        return error_from_errno(err, "start a sandbox's first process");
    }
    if (child == 0) {
        struct error failure;
        fd_close(&ours);
        become_first(blueprint, channel_fd, log_end, theirs, &failure);
        packet_send(theirs, &failure, sizeof failure, -1, err);
        _exit(EXIT_FAILURE);
    }
    *pid = child;
    fd_close(&theirs);
    /* Only a process outside a user namespace can give it a range of ids. */
    if (!await_turn(ours, err) || !slot_map_ids(blueprint->slot, child, err)) {
        return false;
    }
    /* If the child has failed since, its reason is waiting. Otherwise its exec hangs up. */
    pass_turn(ours, err);
    return !await_turn(ours, err) && err->errnum == EPIPE;
}
