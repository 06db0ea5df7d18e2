#include "lib/pool/pool.h"
#include "tests/unit/expect.h"

#define WITH_FIXTURE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)
#define THREADS 3

struct fixture {
    struct event_base *base;
    struct pool *pool;
    GThread *loop_thread;
    _Atomic int running, worked, worked_on_loop;
    _Atomic bool released;
    int done, follow_ups;
};

static int set_up(void **state)
{
    struct error err;
    struct fixture *f = *state = g_new0(struct fixture, 1);
    f->base = event_base_new();
    f->loop_thread = g_thread_self();
    assert_ok(f->pool = pool_new(f->base, THREADS, &err));
    return 0;
}

static int tear_down(void **state)
{
    g_autofree struct fixture *f = *state;
    f->released = true;
    pool_free(f->pool);
    event_base_free(f->base);
    return 0;
}

static void work(void *context)
{
    struct fixture *f = context;
    f->running++;
    while (!f->released) {
        g_usleep(100);
    }
    f->worked_on_loop += g_thread_self() == f->loop_thread;
    f->worked++;
}

static void done(void *context)
{
    struct fixture *f = context;
    assert_ptr_equal(g_thread_self(), f->loop_thread);
    assert_true(++f->done <= f->worked);
    if (f->follow_ups > 0) {
        f->follow_ups--;
        pool_run(f->pool, work, done, f);
    }
}

static void drain(struct fixture *f)
{
    while (pool_pending(f->pool) > 0) {
        event_base_loop(f->base, EVLOOP_ONCE);
    }
}

static void work_runs_off_the_loop_and_done_on_it(void **state)
{
    struct fixture *f = *state;
    f->released = true;
    for (int i = 0; i < 2000; i++) {
        pool_run(f->pool, work, i % 2 ? done : NULL, f);
    }
    assert_int_equal(f->done, 0);
    assert_int_equal(pool_pending(f->pool), 2000);
    drain(f);
    assert_int_equal(f->worked, 2000);
    assert_int_equal(f->worked_on_loop, 0);
    assert_int_equal(f->done, 1000);
}

static void work_past_the_thread_limit_waits(void **state)
{
    struct fixture *f = *state;
    for (int i = 0; i < 10; i++) {
        pool_run(f->pool, work, done, f);
    }
    while (f->running < THREADS) {
        g_usleep(100);
    }
    g_usleep(20000);
    assert_int_equal(f->running, THREADS);
    f->released = true;
    drain(f);
    assert_int_equal(f->done, 10);
}

static void freeing_finishes_all_work_and_the_work_that_it_adds(void **state)
{
    struct fixture *f = *state;
    f->released = true;
    f->follow_ups = 5;
    pool_run(f->pool, work, done, f);
    pool_free(f->pool);
    f->pool = NULL;
    assert_int_equal(f->done, 6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_FIXTURE(work_runs_off_the_loop_and_done_on_it),
        WITH_FIXTURE(work_past_the_thread_limit_waits),
        WITH_FIXTURE(freeing_finishes_all_work_and_the_work_that_it_adds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
