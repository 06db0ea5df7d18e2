#include "cli/interrupt.h"

#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>

#include "cli/commands.h"
#include "lib/base/cleanup.h"

/* timeout(1) signals its child and then its whole group, and means one request by the two. */
#define ECHO_US (50 * G_TIME_SPAN_MILLISECOND)

struct interrupt {
    struct interrupt_plan plan;
    sigset_t signals;
    int signal_fd, armed_fd, settled_fd;
    struct api *_Atomic api; /* once armed */
    GMutex settling;
    GThread *thread;
    bool was_signalled;
};

/* Waits for either, and says whether `fd` is readable. */
static bool await(const struct interrupt *interrupt, int fd)
{
    struct pollfd fds[] = {{fd, POLLIN, 0}, {interrupt->settled_fd, POLLIN, 0}};
    return TEMP_FAILURE_RETRY(poll(fds, G_N_ELEMENTS(fds), -1)) > 0 && fds[0].revents != 0;
}

/* Returns the last one's number. */
static int take_signals(int signal_fd)
{
    struct signalfd_siginfo signal = {0};
    while (read(signal_fd, &signal, sizeof signal) > 0) {
    }
    return (int)signal.ssi_signo;
}

static void *watch(void *context)
{
    struct interrupt *interrupt = context;
    interrupt->was_signalled = await(interrupt, interrupt->signal_fd);
    if (!interrupt->was_signalled) {
        return NULL;
    }
    g_usleep(ECHO_US);
    int signal_number = take_signals(interrupt->signal_fd);
    const struct interrupt_plan *plan = &interrupt->plan;
    if (plan->prepare) {
        plan->prepare(plan->context);
    }
    /* The next signal comes to this thread, which therefore stays until the end. */
    pthread_sigmask(SIG_UNBLOCK, &interrupt->signals, NULL);
    if (await(interrupt, interrupt->armed_fd)) {
        plan->act(plan->context, interrupt->api, signal_number);
    }
    await(interrupt, interrupt->settled_fd);
    return NULL;
}

static sigset_t heeded_signals(const int *numbers)
{
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; numbers[i] != 0; i++) {
        struct sigaction action;
        if (sigaction(numbers[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN) {
            sigaddset(&signals, numbers[i]);
        }
    }
    return signals;
}

struct interrupt *interrupt_plan(struct interrupt_plan plan, struct error *err)
{
    struct interrupt *interrupt = g_new0(struct interrupt, 1);
    interrupt->plan = plan;
    interrupt->signals = heeded_signals(plan.signals);
    interrupt->signal_fd = signalfd(-1, &interrupt->signals, SFD_CLOEXEC | SFD_NONBLOCK);
    interrupt->armed_fd = eventfd(0, EFD_CLOEXEC);
    interrupt->settled_fd = eventfd(0, EFD_CLOEXEC);
    g_mutex_init(&interrupt->settling);
    if (interrupt->signal_fd < 0 || interrupt->armed_fd < 0 || interrupt->settled_fd < 0) {
        error_record_errno(err, "watch for signals");
        interrupt_drop(&interrupt);
        return NULL;
    }
    pthread_sigmask(SIG_BLOCK, &interrupt->signals, NULL);
    interrupt->thread = g_thread_new("interrupt", watch, interrupt);
    return interrupt;
}

static void announce_cancel(void *id)
{
    /* Standard error may be a pipe that is full, and must not hold up the cancel. */
    if (poll(&(struct pollfd){STDERR_FILENO, POLLOUT, 0}, 1, 0) > 0) {
        cli_note("cancelling job %s; interrupt again to leave at once", (const char *)id);
    }
}

static void cancel(void *context, struct api *api, int signal_number)
{
    struct error err;
    const char *id = context;
    CLEANUP(api_reply_clear) struct api_reply reply = {0};
    g_autofree char *path = g_strdup_printf("/v1/jobs/%s/cancel", id);
    if (!api_call_patiently(api, "POST", path, NULL, &reply, &err)) {
        cli_note("%s; the job may run on, so try `mayfly cancel %s`", err.message, id);
        raise(signal_number);
    }
}

struct interrupt *interrupt_new(const char *job_id, struct error *err)
{
    static const int signals[] = {SIGINT, SIGTERM, 0};
    return interrupt_plan((struct interrupt_plan){signals, announce_cancel, cancel, (void *)job_id},
                          err);
}

void interrupt_arm(struct interrupt *interrupt, const struct api *api)
{
    interrupt->api = api_copy(api);
    eventfd_write(interrupt->armed_fd, 1);
}

bool interrupt_settle(struct interrupt *interrupt)
{
    g_mutex_lock(&interrupt->settling);
    if (interrupt->thread) {
        eventfd_write(interrupt->settled_fd, 1);
        g_thread_join(g_steal_pointer(&interrupt->thread));
    }
    g_mutex_unlock(&interrupt->settling);
    pthread_sigmask(SIG_UNBLOCK, &interrupt->signals, NULL);
    return interrupt->was_signalled;
}

void interrupt_drop(struct interrupt **interrupt)
{
    struct interrupt *dropped = g_steal_pointer(interrupt);
    if (dropped) {
        interrupt_settle(dropped);
        fd_close(&dropped->signal_fd);
        fd_close(&dropped->armed_fd);
        fd_close(&dropped->settled_fd);
        g_mutex_clear(&dropped->settling);
        api_free(dropped->api);
        g_free(dropped);
    }
}
