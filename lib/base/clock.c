#include "lib/base/clock.h"

#include <stdio.h>
#include <time.h>

static int64_t read_us(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int64_t clock_wall_ms(void)
{
    return read_us(CLOCK_REALTIME) / 1000;
}

int64_t clock_boot_ms(void)
{
    return clock_boot_us() / 1000;
}

int64_t clock_boot_us(void)
{
    return read_us(CLOCK_BOOTTIME);
}

struct timeval clock_interval(int64_t ms)
{
    return (struct timeval){.tv_sec = ms / 1000, .tv_usec = ms % 1000 * 1000};
}

struct timestamp clock_format(int64_t wall_ms)
{
    struct timestamp stamp = {""};
    time_t seconds = wall_ms / 1000;
    struct tm utc;
    if (gmtime_r(&seconds, &utc) != NULL) {
        size_t used = strftime(stamp.text, sizeof stamp.text, "%Y-%m-%dT%H:%M:%S", &utc);
        snprintf(stamp.text + used, sizeof stamp.text - used, ".%03dZ", (int)(wall_ms % 1000));
    }
    return stamp;
}
