#include "lib/pool/pool.h"

#include <glib.h>
#include <sys/eventfd.h>

#include "lib/base/cleanup.h"

struct task {
    pool_fn *work, *done;
    void *context;
};

struct pool {
    GThreadPool *threads; /* NULL until the first task: GLib may start a thread to make one */
    int max_threads;
    GAsyncQueue *worked; /* tasks that wait for their `done` */
    int bell_fd;         /* rung for each of them */
    struct event *bell;
    size_t pending;
};

static void work_on_thread(void *data, void *context)
{
    struct task *task = data;
    struct pool *pool = context;
    task->work(task->context);
    g_async_queue_push(pool->worked, task);
    eventfd_write(pool->bell_fd, 1);
}

static void finish_next(struct pool *pool)
{
    g_autofree struct task *task = g_async_queue_pop(pool->worked);
    pool->pending--;
    if (task->done) {
        task->done(task->context);
    }
}

static void on_bell(evutil_socket_t fd, short events, void *context)
{
    (void)events;
    struct pool *pool = context;
    /* One task for each ring, so that work which adds more work cannot starve the loop. */
    eventfd_t rings = 0;
    for (eventfd_read(fd, &rings); rings > 0; rings--) {
        finish_next(pool);
    }
}

struct pool *pool_new(struct event_base *base, int max_threads, struct error *err)
{
    g_assert(max_threads > 0);
    int bell_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (bell_fd < 0) {
        error_record_errno(err, "make a thread pool");
        return NULL;
    }
    struct pool *pool = g_new(struct pool, 1);
    *pool = (struct pool){
        .max_threads = max_threads,
        .worked = g_async_queue_new(),
        .bell_fd = bell_fd,
        .bell = event_new(base, bell_fd, EV_READ | EV_PERSIST, on_bell, pool),
    };
    event_add(pool->bell, NULL);
    return pool;
}

void pool_run(struct pool *pool, pool_fn *work, pool_fn *done, void *context)
{
    if (!pool->threads) {
        pool->threads = g_thread_pool_new(work_on_thread, pool, pool->max_threads, FALSE, NULL);
    }
    struct task *task = g_new(struct task, 1);
    *task = (struct task){.work = work, .done = done, .context = context};
    pool->pending++;
    g_thread_pool_push(pool->threads, task, NULL);
}

size_t pool_pending(const struct pool *pool)
{
    return pool->pending;
}

void pool_free(struct pool *pool)
{
    if (!pool) {
        return;
    }
    while (pool->pending > 0) {
        finish_next(pool);
    }
    if (pool->threads) {
        g_thread_pool_free(pool->threads, FALSE, TRUE);
    }
    event_free(pool->bell);
    fd_close(&pool->bell_fd);
    g_async_queue_unref(pool->worked);
    g_free(pool);
}
