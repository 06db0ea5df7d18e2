/*
 * mayfly-stat.so: what glibc loads into every program of a job in gVisor. Debian 12's refuses
 * AT_NO_AUTOMOUNT, which coreutils always passes, so that `ls -l` and `stat` would fail. gVisor
 * has no automounts, so the flag is dropped.
 *
 * It names no library, and takes syscall() from whichever libc the template has.
 */
#include <linux/fcntl.h>
#include <sys/syscall.h>

long syscall(long number, ...);
int statx(int folder, const char *path, int flags, unsigned mask, void *status);
int fstatat(int folder, const char *path, void *status, int flags);
int fstatat64(int folder, const char *path, void *status, int flags)
    __attribute__((alias("fstatat")));

int statx(int folder, const char *path, int flags, unsigned mask, void *status)
{
    return (int)syscall(SYS_statx, folder, path, flags & ~AT_NO_AUTOMOUNT, mask, status);
}

int fstatat(int folder, const char *path, void *status, int flags)
{
    return (int)syscall(SYS_newfstatat, folder, path, status, flags & ~AT_NO_AUTOMOUNT);
}
