#include "sandbox/launcher/governor.h"

#include <sys/param.h>

#define IDLE_LOOK_MS 1000
#define LONGEST_LIVE_LOOK_MS 16000 /* a worker may have thousands, and most stand idle */
#define YIELDING_DIVISOR 32

bool governor_look(struct governor *governor, struct cgroup *cgroup, int64_t now_ms,
                   struct error *err)
{
    struct governor was = *governor;
    if (!cgroup_read_cpu(cgroup, &governor->times, err)) {
        return false;
    }
    int64_t elapsed_ms = now_ms - was.looked_ms;
    int64_t millis = cgroup->limits.cpu_millis;
    int64_t used_millis = (governor->times.used_ns - was.times.used_ns) / (elapsed_ms * 1000);
    int64_t throttled_ms = (governor->times.throttled_ns - was.times.throttled_ns) / 1000000;

    /* One thread at a limit of one core is throttled for moments too. */
    bool wants_more = was.is_yielding || throttled_ms * 20 > elapsed_ms;
    governor->is_yielding = was.looked_ms > 0 && wants_more && used_millis * 10 >= millis * 8;
    governor->looked_ms = now_ms;
    bool is_idle = was.looked_ms > 0 && used_millis * 20 < millis;
    int64_t idle_look_ms =
        cgroup->is_live ? MIN(4 * elapsed_ms, LONGEST_LIVE_LOOK_MS) : IDLE_LOOK_MS;
    governor->due_ms = now_ms + (is_idle ? idle_look_ms : GOVERNOR_LOOK_MS);
    return cgroup_weigh(cgroup, governor->is_yielding ? millis / YIELDING_DIVISOR + 1 : millis,
                        err);
}
