/* Many sandboxes in a row must all work, and leak nothing. What they cost is printed, not judged.
 */
#include "tests/unit/sandbox_rig.h"

#define LANES 4
#define WARM_SAMPLES 101

struct lane {
    struct sandbox *sandbox;
    int left;
    bool done;
};

static void lane_start(struct lane *lane);

static void on_measured(void *context, const struct sandbox_usage *usage)
{
    struct lane *lane = context;
    assert_true(usage->peak_memory_bytes > 0);
    sandbox_release(lane->sandbox);
    lane->done = --lane->left == 0;
    if (!lane->done) {
        lane_start(lane);
    }
}

static void on_output(G_GNUC_UNUSED void *context, G_GNUC_UNUSED enum output_stream stream,
                      const void *data, size_t size)
{
    fail_msg("true printed %.*s", (int)size, (const char *)data);
}

static void on_exited(void *context, const struct command_exit *exit)
{
    struct lane *lane = context;
    assert_true(exit->start_errno == 0 && exit->code == 0 && exit->nothing_to_collect);
    sandbox_measure(lane->sandbox, on_measured, lane);
}

static void on_ready(void *context)
{
    static const struct command_events events = {on_output, on_exited, NULL};
    struct lane *lane = context;
    struct command command = {.argv = WORDS("/bin/true"), .env = usual_env};
    struct error err;
    assert_ok(sandbox_exec(lane->sandbox, &command, &events, lane, &err));
}

static void on_out_of_memory(G_GNUC_UNUSED void *context)
{
    fail_msg("true ran out of memory");
}

static void on_lost(G_GNUC_UNUSED void *context, G_GNUC_UNUSED bool expired,
                    const struct error *err)
{
    fail_msg("%s", err->message);
}

static void lane_start(struct lane *lane)
{
    static const struct sandbox_events events = {on_ready, on_out_of_memory, on_lost};
    lane->sandbox = sandbox_take(rig.pool, BASE_LAYERS, &usual_limits, clock_boot_ms() + MINUTE_MS,
                                 &events, lane);
}

static void run_lanes(int count, int jobs_each)
{
    struct lane lanes[LANES];
    for (int i = 0; i < count; i++) {
        lanes[i] = (struct lane){.left = jobs_each};
        lane_start(&lanes[i]);
    }
    for (int i = 0; i < count; i++) {
        rig_await(&lanes[i].done);
    }
}

/* Of the whole machine, since much of a teardown is done by kernel threads. */
static double busy_ms(void)
{
    enum {
        IDLE = 3,
        IO_WAIT = 4,
        STOLEN = 7
    };
    g_autofree char *text = NULL;
    assert_true(g_file_get_contents("/proc/stat", &text, NULL, NULL));
    char *next = text + strlen("cpu");
    double ticks = 0;
    for (int column = 0; column < STOLEN; column++) {
        double value = strtod(next, &next);
        ticks += column == IDLE || column == IO_WAIT ? 0 : value;
    }
    return ticks * 1000 / (double)sysconf(_SC_CLK_TCK);
}

static int count_descriptors(void)
{
    int open_count = 0;
    for (int fd = 0; fd < 1024; fd++) {
        open_count += fcntl(fd, F_GETFD) >= 0;
    }
    return open_count;
}

TEST(thousands_of_sandboxes_run_and_leak_no_descriptor)
{
    const int jobs_each = 750;
    sandbox_pool_keep_warm(rig.pool, BASE_LAYERS, &usual_limits, 2);
    run_lanes(LANES, 20);
    double start_busy_ms = busy_ms();
    int64_t start_ms = clock_boot_ms();
    run_lanes(LANES, jobs_each);
    double jobs = LANES * jobs_each;
    print_message("%.0f sandboxes a second, %.2f ms of machine CPU each\n",
                  jobs * 1000 / (double)(clock_boot_ms() - start_ms),
                  (busy_ms() - start_busy_ms) / jobs);
    /* Each idle sandbox has two. */
    assert_in_range(count_descriptors(), 0, 16 + 2 * RIG_IDLE_MAX);
}

static int compare_times(const void *one, const void *other)
{
    return (int)(*(const int64_t *)one - *(const int64_t *)other);
}

static int64_t time_one_job_us(const struct limits *limits)
{
    int64_t start_us = g_get_monotonic_time();
    AUTO_BOX box = box_new(limits);
    box_output(box, (struct command){.argv = WORDS("/bin/true")});
    box_measure(box);
    return g_get_monotonic_time() - start_us;
}

TEST(a_warm_sandbox_is_quicker_than_a_cold_one)
{
    int64_t warm_us[WARM_SAMPLES];
    for (size_t i = 0; i < WARM_SAMPLES; i++) {
        rig_idle(15);
        warm_us[i] = time_one_job_us(&usual_limits);
    }
    qsort(warm_us, WARM_SAMPLES, sizeof warm_us[0], compare_times);
    int64_t median_us = warm_us[WARM_SAMPLES / 2];
    struct limits unusual = usual_limits;
    unusual.disk_bytes = 2 * GIB;
    int64_t cold_us = time_one_job_us(&unusual);
    print_message("from take to measure: %.2f ms warm (median), %.1f ms cold\n",
                  (double)median_us / 1000, (double)cold_us / 1000);
    assert_true(median_us < cold_us);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(thousands_of_sandboxes_run_and_leak_no_descriptor),
        cmocka_unit_test(a_warm_sandbox_is_quicker_than_a_cold_one),
    };
    return cmocka_run_group_tests(tests, rig_set_up, rig_tear_down);
}
