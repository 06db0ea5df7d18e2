#include "sandbox/init/command.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "lib/base/cleanup.h"
#include "lib/base/fd.h"
#include "lib/base/units.h"
#include "lib/wire/files.h"
#include "sandbox/init/account.h"
#include "sandbox/init/errand.h"
#include "sandbox/init/interpreter.h"
#include "sandbox/init/place.h"
#include "sandbox/init/privilege.h"
#include "sandbox/init/shepherd.h"

/* A write can be refused while some blocks are still free, or only reserved for other writes. */
#define FULL_BELOW_BYTES (256 * KIB)
#define FULL_BELOW_INODES 4

struct lane_order {
    const struct work_cgroup *cgroup;
    const struct lane *lane;
    struct exec_message message;
};

struct spawn_order {
    const struct work_cgroup *cgroup;
    bool has_terminal;
    const struct exec_message *message;
};

/* When the memory that it shares with init runs out, the caller is killed first. */
static bool volunteer(struct error *err)
{
    AUTO_CLOSE int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    return fd_write_all(score, "1000", strlen("1000"), err);
}

static bool limit_processes(rlim_t most, struct error *err)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NPROC, &limit);
    limit.rlim_cur = limit.rlim_max = MIN(most, limit.rlim_max);
    return setrlimit(RLIMIT_NPROC, &limit) == 0 || error_from_errno(err, "limit processes");
}

static bool settle(const struct work_cgroup *cgroup, struct error *err)
{
    if (cgroup->processes > 0 && !(limit_processes(cgroup->processes, err) && volunteer(err))) {
        return false;
    }
    for (int i = 0; i < cgroup->fd_count; i++) {
        if (write(cgroup->first_fd + i, "0", 1) < 0) {
            return error_from_errno(err, "join the job's cgroup");
        }
    }
    sigset_t none;
    sigemptyset(&none);
    if (sigprocmask(SIG_SETMASK, &none, NULL) < 0 || setsid() < 0) {
        return error_from_errno(err, "start a session");
    }
    return true;
}

static bool await_frame(struct frame *frame, struct buffer *payload, struct error *err)
{
    size_t got;
    if (!fd_read_full(CHILD_CONTROL_FD, frame, sizeof *frame, &got, err) ||
        !fd_read_full(CHILD_CONTROL_FD, buffer_reserve(payload, frame->size), frame->size, &got,
                      err)) {
        return false;
    }
    buffer_commit(payload, got);
    frame->payload = buffer_bytes(payload);
    return true;
}

/* execvp() looks for PATH in `environ`. */
static bool adopt_environment(const struct exec_message *message, const struct account *account)
{
    environ = (char **)message->env;
    if (!*message->user) {
        return true;
    }
    return setenv("HOME", *account->home ? account->home : "/tmp", false) == 0 &&
           (!*account->name || setenv("USER", account->name, false) == 0);
}

static _Noreturn void run_built_in(const char *const *argv)
{
    struct error err;
    close(CHILD_CONTROL_FD);
    if (!place_files(argv, &err)) {
        dprintf(STDERR_FILENO, "%s\n", err.message);
        _exit(EXIT_FAILURE);
    }
    _exit(EXIT_SUCCESS);
}

/* With the folders above it, and as the job's user, who could do as much. Sets errno. */
static bool make_folder(const char *below_job)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "/job/%s/", below_job);
    for (char *end = path + strlen("/job"); (end = strchr(end + 1, '/')); *end = '/') {
        *end = '\0';
        if (mkdir(path, 0755) < 0 && errno != EEXIST) {
            return false;
        }
    }
    return true;
}

static bool enter_folder(const struct exec_message *message)
{
    for (const char *const *folder = message->new_folders; *folder; folder++) {
        if (!make_folder(*folder)) {
            return false;
        }
    }
    if (chdir(message->folder) < 0) {
        errno = START_NO_FOLDER;
        return false;
    }
    return true;
}

static bool refuse(const char *action, const char *name, struct error *err)
{
    error_record_errno(err, "%s %.400s", action, name);
    err->kind = ERROR_INVALID;
    return false;
}

static void run_program(const char *const *argv)
{
    if (strcmp(argv[0], PLACE_COMMAND) == 0) {
        run_built_in(argv);
    }
    execvp(argv[0], (char *const *)argv);
}

static bool execute(const struct exec_message *message, void (*run)(const char *const *argv),
                    struct error *err)
{
    struct account account;
    if (!account_assume(message->user, &account, err)) {
        return false;
    }
    if (!adopt_environment(message, &account)) {
        return error_from_errno(err, "set HOME");
    }
    if (enter_folder(message)) {
        run(message->argv);
    }
    return refuse("execute", message->argv[0], err);
}

static bool become_command(const void *cgroup, struct error *err)
{
    CLEANUP(buffer_clear) struct buffer payload = {0};
    CLEANUP(exec_message_clear) struct exec_message message = {0};
    struct frame frame = {0};
    if (!settle(cgroup, err) || !await_frame(&frame, &payload, err)) {
        return false;
    }
    if (!exec_message_decode(frame_cursor(&frame), &message, err)) {
        err->kind = ERROR_SYSTEM;
        return false;
    }
    return execute(&message, frame.type == FRAME_PRELOAD ? interpreter_execute : run_program, err);
}

/* The shepherd stays in init's cgroup, where nothing that the lanes use up is missed. */
static bool become_lane(const void *context, struct error *err)
{
    const struct lane_order *order = context;
    return order->lane->walls->fence(order->lane, err) &&
           shepherd_fork(order->lane->id, order->lane->shepherd_id, err) &&
           settle(order->cgroup, err) && lane_enter(order->lane, err) &&
           execute(&order->message, run_program, err);
}

bool command_start_lane(struct child *shepherd, const struct work_cgroup *cgroup,
                        const struct lane *lane, const struct exec_message *message,
                        struct error *err)
{
    struct lane_order order = {cgroup, lane, *message};
    order.message.user = lane->user;
    return child_start(shepherd, become_lane, &order, err);
}

/* Leaves the caller at its user's home, or at / if there is none. */
static bool move_in(const struct exec_message *message, struct error *err)
{
    struct account account;
    if (!account_become(message->user, &account, err)) {
        return false;
    }
    return (adopt_environment(message, &account) &&
            (chdir(account.home) == 0 || chdir("/") == 0)) ||
           error_from_errno(err, "go home");
}

static bool become_spawn(const void *context, struct error *err)
{
    const struct spawn_order *order = context;
    const struct exec_message *message = order->message;
    /* Under the sandbox's limits it may be slow, and must not keep other tasks' pipes open. */
    close_range((unsigned)(order->cgroup->first_fd + order->cgroup->fd_count), LAST_FD, 0);
    bool is_born = shepherd_fork_tree(err);
    /* Init reads this first, also after a failure. */
    pid_t pid = getpid();
    if (!fd_write_all(CHILD_CONTROL_FD, &pid, sizeof pid, err) || !is_born ||
        !settle(order->cgroup, err)) {
        return false;
    }
    if (order->has_terminal && ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0) {
        return error_from_errno(err, "take the terminal");
    }
    if (!move_in(message, err)) {
        return false;
    }
    if (*message->folder && chdir(message->folder) < 0) {
        return refuse("enter the folder", message->folder, err);
    }
    execvp(message->argv[0], (char *const *)message->argv);
    return refuse("execute", message->argv[0], err);
}

bool command_spawn(struct child *shepherd, const struct work_cgroup *cgroup, int terminal_fd,
                   const struct exec_message *message, struct error *err)
{
    struct spawn_order order = {cgroup, terminal_fd >= 0, message};
    return child_start_on_terminal(shepherd, terminal_fd, become_spawn, &order, err);
}

static bool become_errand(const void *context, struct error *err)
{
    const struct exec_message *message = context;
    bool is_mighty = message->argv[1] && strcmp(message->argv[1], FILE_ERRAND_MIGHTY) == 0;
    prctl(PR_SET_KEEPCAPS, is_mighty);
    if (!volunteer(err) || !move_in(message, err) ||
        (is_mighty && !privilege_keep_for_files(err))) {
        return false;
    }
    /* A command of the same user that could trace it would be free of its limits. */
    if (prctl(PR_SET_DUMPABLE, 0) < 0) {
        return error_from_errno(err, "shield an errand");
    }
    /* No chdir(), since it may be the very errand that is to make the folder. */
    if (*message->folder && setenv("PWD", message->folder, true) < 0) {
        return error_from_errno(err, "set PWD");
    }
    return errand_run(message->argv, err);
}

bool command_start_errand(struct child *child, const struct exec_message *message,
                          struct error *err)
{
    return child_start(child, become_errand, message, err);
}

bool command_prepare(struct child *blank, const struct work_cgroup *cgroup, struct error *err)
{
    return child_start(blank, become_command, cgroup, err);
}

void command_start(const struct child *blank, const struct frame *frame)
{
    CLEANUP(buffer_clear) struct buffer order = {0};
    buffer_put(&order, frame, sizeof *frame);
    buffer_put(&order, frame->payload, frame->size);
    /* This fails only if the blank has died, which its exit will tell. */
    struct error ignored;
    fd_write_all(blank->control, buffer_bytes(&order), buffer_size(&order), &ignored);
}

static bool is_disk_full(void)
{
    struct statfs disk;
    return statfs("/", &disk) == 0 && ((int64_t)disk.f_bavail * disk.f_bsize < FULL_BELOW_BYTES ||
                                       disk.f_ffree < FULL_BELOW_INODES);
}

static bool is_out_empty(void)
{
    int fd = open("/job/out", O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0) {
        return errno == ENOENT;
    }
    DIR *dir = fdopendir(fd);
    if (!dir) {
        close(fd);
        return false;
    }
    int names = 0;
    errno = 0;
    while (names <= 2 && readdir(dir)) {
        names++;
    }
    bool only_dots = names <= 2 && errno == 0;
    closedir(dir);
    return only_dots;
}

void command_survey(struct exit_message *exit)
{
    struct stat status;
    exit->disk_full = is_disk_full();
    exit->nothing_to_collect =
        lstat("/job/result.json", &status) < 0 && errno == ENOENT && is_out_empty();
}
