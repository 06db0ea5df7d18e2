#include "sandbox/init/lodger.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "lib/base/cleanup.h"
#include "lib/base/fd.h"
#include "lib/base/units.h"
#include "lib/wire/keeper.h"
#include "sandbox/init/privilege.h"

/* As a shell reports a child that was killed. */
#define SHELL_KILLED (128 + SIGKILL)

static bool make_folder(const char *path, struct error *err)
{
    return ((mkdir(path, 0755) == 0 || errno == EEXIST) &&
            chown(path, SANDBOX_USER_ID, SANDBOX_USER_ID) == 0) ||
           error_from_errno(err, "make %s", path);
}

static bool furnish(struct error *err)
{
    umask(0);
    if (mkfifo(PROGRESS_PATH, 0622) < 0 && errno != EEXIST) {
        return error_from_errno(err, "make " PROGRESS_PATH);
    }
    umask(022);
    return make_folder("/job", err) && make_folder("/job/out", err);
}

/* A job that could become root, by sudo, would be free of its limit on processes. */
static bool shed_inheritance(struct error *err)
{
    for (int number = 1; number < NSIG; number++) {
        signal(number, SIG_DFL);
    }
    if (chdir("/") < 0 || setgroups(0, NULL) < 0 ||
        setrlimit(RLIMIT_CORE, &(struct rlimit){0}) < 0 ||
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0) {
        return error_from_errno(err, "settle in as root");
    }
    return privilege_drop_capability(CAP_SYS_ADMIN, err);
}

static _Noreturn void carry(int from, int to)
{
    char bytes[FRAME_DATA_MAX];
    struct error ignored;
    ssize_t count;
    while ((count = read(from, bytes, sizeof bytes)) > 0 &&
           fd_write_all(to, bytes, (size_t)count, &ignored)) {
    }
    shutdown(to, SHUT_WR);
    _exit(EXIT_SUCCESS);
}

/* The two carriers are not below init, so nothing that it does to its descendants reaches them. */
static _Noreturn void carry_both_ways(int socket)
{
    pid_t inward = fork();
    if (inward < 0) {
        _exit(EXIT_FAILURE);
    }
    if (inward == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        carry(STDIN_FILENO, socket);
    }
    carry(socket, STDOUT_FILENO);
}

/* No system call is left to init here, so its questions come from what is never readable. */
static bool take_descriptors(int channel, struct error *err)
{
    return (dup2(channel, INHERITED_SOCKET_FD) >= 0 &&
            dup2(eventfd(0, 0), INHERITED_QUESTIONS_FD) >= 0 &&
            dup2(STDERR_FILENO, STDOUT_FILENO) >= 0 &&
            close_range(INHERITED_SOCKET_FD + 1, ~0U, 0) == 0) ||
           error_from_errno(err, "take the channel");
}

static void disregard(int signal)
{
    (void)signal;
}

bool lodger_move_in(struct error *err)
{
    if (!shed_inheritance(err) || !furnish(err)) {
        return false;
    }
    int ends[2];
    pid_t init = socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0 ? -1 : fork();
    if (init < 0) {
        return error_from_errno(err, "start init");
    }
    if (init > 0) {
        close(ends[1]);
        carry_both_ways(ends[0]);
    }
    /* Only a PID 1 is deaf to it by nature. Unlike SIG_IGN, a handler does not outlast an exec. */
    signal(SIGPIPE, disregard);
    return take_descriptors(ends[1], err) &&
           (prctl(PR_SET_CHILD_SUBREAPER, 1) == 0 || error_from_errno(err, "adopt orphans"));
}

static int64_t count_oom_kills(void)
{
    static const char label[] = "\noom_kill ";
    char text[16 * KIB] = "";
    size_t size;
    AUTO_CLOSE int fd = open("/proc/vmstat", O_RDONLY | O_CLOEXEC);
    fd_read_full(fd, text, sizeof text - 1, &size, &(struct error){0});
    const char *line = strstr(text, label);
    return line ? strtoll(line + strlen(label), NULL, 10) : 0;
}

static int64_t ns_of(struct timeval time)
{
    return (time.tv_sec * 1000000 + time.tv_usec) * 1000;
}

struct lodger lodger_take_reading(void)
{
    struct rusage used;
    getrusage(RUSAGE_CHILDREN, &used);
    return (struct lodger){ns_of(used.ru_utime) + ns_of(used.ru_stime), count_oom_kills()};
}

static void send_usage(const struct usage_message *usage, struct channel *channel)
{
    CLEANUP(buffer_clear) struct buffer payload = {0};
    usage_message_encode(usage, &payload);
    channel_send(channel, FRAME_USAGE, 0, buffer_bytes(&payload), buffer_size(&payload));
}

static bool was_struck_down(const struct task *command)
{
    int status = command->status;
    return !command->was_killed && (WIFSIGNALED(status) ? WTERMSIG(status) == SIGKILL
                                                        : WEXITSTATUS(status) == SHELL_KILLED);
}

void lodger_report(const struct lodger *before, const struct task *command, struct channel *channel)
{
    struct lodger now = lodger_take_reading();
    struct rusage used;
    getrusage(RUSAGE_CHILDREN, &used);
    /* The counter is the kernel's, which other sandboxes may share, so it is no proof alone. */
    bool ran_out = now.oom_kills > before->oom_kills && was_struck_down(command);
    send_usage(&(struct usage_message){now.cpu_ns - before->cpu_ns, used.ru_maxrss * KIB, ran_out},
               channel);
}

void lodger_greet(struct channel *channel)
{
    send_usage(&(struct usage_message){0}, channel);
}
