#pragma once

#include <stdint.h>
#include <sys/time.h>

/* Milliseconds since the Unix epoch: for timestamps, never for deadlines. */
int64_t clock_wall_ms(void);

/* Milliseconds on CLOCK_BOOTTIME, which never jumps and counts time spent suspended. */
int64_t clock_boot_ms(void);

/* The same in microseconds, for measuring. */
int64_t clock_boot_us(void);

struct timeval clock_interval(int64_t ms);

struct timestamp {
    char text[40];
};

/* As "2027-03-14T07:00:00.000Z". */
struct timestamp clock_format(int64_t wall_ms);
