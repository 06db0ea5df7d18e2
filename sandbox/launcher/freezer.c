#include "sandbox/launcher/freezer.h"

#include <poll.h>
#include <string.h>

#include "lib/base/clock.h"
#include "lib/base/units.h"
#include "sandbox/launcher/file.h"

#define FIRST_PATIENCE_MS 250
#define LAST_PATIENCE_MS (16 * SECOND_MS)

static const struct dialect {
    const char *control, *frozen, *thawed;
    const char *report, *all_frozen;
} dialects[] = {
    [1] = {"freezer.state", "FROZEN", "THAWED", "freezer.state", "FROZEN"},
    [2] = {"cgroup.freeze", "1", "0", "cgroup.events", "frozen 1"},
};

bool freezer_thaw(unsigned version, int dir_fd, struct error *err)
{
    return file_write(dir_fd, dialects[version].control, err, "%s", dialects[version].thawed);
}

/* v1 has no event for it, so we look again after pauses that grow. */
static bool await_stillness(const struct dialect *dialect, int dir_fd, int lifeline,
                            int64_t patience_ms, struct error *err)
{
    int64_t start_ms = clock_boot_ms();
    for (int64_t waited_ms = 0; waited_ms < patience_ms; waited_ms = clock_boot_ms() - start_ms) {
        char report[128];
        if (!file_read(dir_fd, dialect->report, report, sizeof report, err)) {
            return false;
        }
        if (strstr(report, dialect->all_frozen)) {
            return true;
        }
        if (poll(&(struct pollfd){lifeline, POLLIN, 0}, 1, (int)(1 + waited_ms / 8)) > 0) {
            return error_set(err, ERROR_SYSTEM, "the sandbox's keeper has moved on");
        }
    }
    return error_set(err, ERROR_UNAVAILABLE, "the sandbox's processes cannot be made to stop");
}

/* One that waits in the kernel for another that is frozen, as for init's answer, needs a thaw. */
bool freezer_halt(unsigned version, int dir_fd, int lifeline, struct error *err)
{
    const struct dialect *dialect = &dialects[version];
    for (int64_t patience_ms = FIRST_PATIENCE_MS;; patience_ms *= 2) {
        if (!file_write(dir_fd, dialect->control, err, "%s", dialect->frozen)) {
            return false;
        }
        if (await_stillness(dialect, dir_fd, lifeline, patience_ms, err)) {
            return true;
        }
        if (err->kind != ERROR_UNAVAILABLE || patience_ms >= LAST_PATIENCE_MS ||
            !freezer_thaw(version, dir_fd, err)) {
            return false;
        }
        poll(NULL, 0, (int)(patience_ms / 16));
    }
}
