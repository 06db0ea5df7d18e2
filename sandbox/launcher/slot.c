#include "sandbox/launcher/slot.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "lib/base/cleanup.h"
#include "lib/wire/packet.h"
#include "sandbox/launcher/file.h"

#define LOCKS_PATH "/run/mayfly"

/* Above what systemd and useradd give to containers, and below the ids that look negative. */
#define FIRST_ID 1879048192U
#define IDS_PER_SLOT 65536U

#define LOW_SLOTS 32
#define SCATTERING_PRIME 2473U

int slot_open_locks(struct error *err)
{
    if (mkdir(LOCKS_PATH, 0755) < 0 && errno != EEXIST) {
        error_record_errno(err, "make %s", LOCKS_PATH);
        return -1;
    }
    return folder_open(AT_FDCWD, LOCKS_PATH, err);
}

static bool claim_between(struct slot *slot, int locks_fd, unsigned first, unsigned limit,
                          struct error *err)
{
    AUTO_CLOSE int fd = openat(locks_fd, "slots", O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0) {
        return error_from_errno(err, "open %s/slots", LOCKS_PATH);
    }
    for (unsigned number = first; number < limit; number++) {
        struct flock byte = {.l_type = F_WRLCK, .l_start = number, .l_len = 1};
        if (fcntl(fd, F_OFD_SETLK, &byte) == 0) {
            *slot = (struct slot){number, FIRST_ID + number * IDS_PER_SLOT, fd_steal(&fd)};
            return true;
        }
        if (errno != EAGAIN) {
            return error_from_errno(err, "lock %s/slots", LOCKS_PATH);
        }
    }
    return error_set(err, ERROR_CONFLICT, "the host has %d sandboxes, which is the most",
                     SLOT_COUNT);
}

/* Each try walks the kernel's list of all the locks, so few are made where slots lie dense. */
bool slot_claim(struct slot *slot, int locks_fd, struct error *err)
{
    unsigned anywhere = (unsigned)getpid() * SCATTERING_PRIME % SLOT_COUNT;
    return claim_between(slot, locks_fd, 0, LOW_SLOTS, err) ||
           claim_between(slot, locks_fd, anywhere, SLOT_COUNT, err) ||
           claim_between(slot, locks_fd, 0, anywhere, err);
}

bool slot_claim_number(struct slot *slot, int locks_fd, unsigned number, struct error *err)
{
    return claim_between(slot, locks_fd, number, number + 1, err);
}

static bool write_map(const struct slot *slot, pid_t pid, const char *file, struct error *err)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, file);
    if (!file_write(AT_FDCWD, path, err, "0 %u %u", slot->first_id, IDS_PER_SLOT)) {
        return error_wrap(err, "map user ids (run as the host's root, not in a user namespace)");
    }
    return true;
}

bool slot_map_ids(const struct slot *slot, pid_t pid, struct error *err)
{
    return write_map(slot, pid, "uid_map", err) && write_map(slot, pid, "gid_map", err);
}

static int open_user_namespace(pid_t pid, struct error *err)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/ns/user", pid);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        error_record_errno(err, "open %s", path);
    }
    return fd;
}

int slot_open_id_map(const struct slot *slot, struct error *err)
{
    AUTO_CLOSE int ours = -1;
    AUTO_CLOSE int theirs = -1;
    if (!packet_pair(&ours, &theirs, err)) {
        return -1;
    }
    /* Only a process can make a namespace. This one does nothing but wait for our end to close. */
    pid_t pid = (pid_t)syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, 0, 0, 0, 0);
    if (pid == 0) {
        char byte;
        close(ours);
        _exit(read(theirs, &byte, 1) < 0);
    }
    if (pid < 0) {
        error_record_errno(err, "make a user namespace (is user.max_user_namespaces above 0?)");
        return -1;
    }
    int fd = slot_map_ids(slot, pid, err) ? open_user_namespace(pid, err) : -1;
    fd_close(&ours);
    waitpid(pid, NULL, 0);
    return fd;
}
