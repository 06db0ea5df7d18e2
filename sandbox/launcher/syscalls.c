#include "sandbox/launcher/syscalls.h"

#include <stddef.h>

/*
 * Left out on purpose: everything about mounts, namespaces, modules, the clock and the machine;
 * bpf, perf_event_open, the keyrings, userfaultfd, io_uring, fanotify, file handles, NUMA page
 * moves, modify_ldt and vmsplice; and clone3, whose flags a filter cannot see. filter.c has the
 * calls that are allowed with some arguments. A name that this architecture lacks is passed over.
 */
/* NOLINTBEGIN(bugprone-suspicious-missing-comma) */
const char *const allowed_syscalls[] = {
    /* Descriptors */
    "read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 lseek close "
    "close_range dup dup2 dup3 fcntl flock pipe pipe2 sendfile splice tee copy_file_range "
    "fadvise64 readahead fallocate ftruncate fsync fdatasync sync_file_range memfd_create "
    "io_setup io_destroy io_submit io_cancel io_getevents io_pgetevents",

    /* Files */
    "open openat openat2 creat stat fstat lstat newfstatat statx statfs fstatfs access faccessat "
    "faccessat2 getdents getdents64 getcwd chdir fchdir chroot mkdir mkdirat rmdir mknod mknodat "
    "link linkat symlink symlinkat readlink readlinkat unlink unlinkat rename renameat renameat2 "
    "truncate chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat umask utime utimes "
    "futimesat utimensat getxattr lgetxattr fgetxattr setxattr lsetxattr fsetxattr listxattr "
    "llistxattr flistxattr removexattr lremovexattr fremovexattr",

    /* Waiting */
    "poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait "
    "epoll_pwait2 eventfd eventfd2 inotify_init inotify_init1 inotify_add_watch inotify_rm_watch "
    "futex futex_waitv futex_wake futex_wait futex_requeue set_robust_list get_robust_list",

    /* Memory */
    "brk mmap munmap mremap mprotect madvise mincore msync mlock mlock2 munlock mlockall "
    "munlockall membarrier pkey_alloc pkey_free pkey_mprotect get_mempolicy set_mempolicy mbind "
    "map_shadow_stack mseal",

    /* Processes. Debuggers and sanitizers trace their own children. */
    "fork vfork execve execveat exit exit_group wait4 waitid getpid getppid gettid getpgid "
    "setpgid getpgrp getsid setsid set_tid_address rseq arch_prctl prctl pidfd_open getrlimit "
    "setrlimit prlimit64 getrusage times ptrace process_vm_readv process_vm_writev seccomp "
    "landlock_create_ruleset landlock_add_rule landlock_restrict_self",

    /* Scheduling */
    "sched_yield sched_getparam sched_setparam "
    "sched_getscheduler sched_setscheduler sched_getattr sched_setattr sched_get_priority_max "
    "sched_get_priority_min sched_rr_get_interval getpriority setpriority ioprio_get ioprio_set "
    "getcpu",

    /* Users */
    "getuid geteuid getresuid getgid getegid getresgid getgroups setuid setreuid setresuid "
    "setfsuid setgid setregid setresgid setfsgid setgroups capget capset",

    /* Signals */
    "kill tkill tgkill pidfd_send_signal pause sigaltstack signalfd signalfd4 rt_sigaction "
    "rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait rt_sigqueueinfo "
    "rt_tgsigqueueinfo restart_syscall",

    /* Time */
    "time gettimeofday clock_gettime clock_getres clock_nanosleep nanosleep alarm getitimer "
    "setitimer timer_create timer_delete timer_gettime timer_settime timer_getoverrun "
    "timerfd_create timerfd_gettime timerfd_settime",

    /* Sockets */
    "bind listen accept accept4 connect shutdown getsockname getpeername getsockopt setsockopt "
    "sendto sendmsg sendmmsg recvfrom recvmsg recvmmsg",

    /* System V and POSIX messaging, in the sandbox's own IPC namespace */
    "shmget shmat shmdt shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl "
    "mq_open mq_unlink mq_timedsend mq_timedreceive mq_notify mq_getsetattr",

    /* The machine */
    "uname getrandom",

    NULL,
};
/* NOLINTEND(bugprone-suspicious-missing-comma) */
