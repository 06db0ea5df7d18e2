#include "dispatcher/convoys.h"

#include <string.h>

#include "lib/loop/alarm.h"

/* A convoy leaves when the one before it has arrived, or else after this long. */
#define GATHER_MS 2

/* A larger job, or a pipeline, is work enough for one call. */
#define LARGEST_BYTES (16 * KIB)

struct convoys {
    struct services *services;
    GTree *roads; /* those that have jobs; a tree, since users choose the names */
    bool is_stopping;
};

/* The way to one topic, so that a topic that is slow holds up no other. */
struct road {
    char *project, *queue;
    enum priority priority;
    struct convoys *convoys;
    struct alarm *departure;
    struct convoy *gathering; /* may be NULL */
    size_t moving;
};

struct rider {
    const char *project;
    struct submission *job;
    delivery_done *done;
    void *context;
};

struct convoy {
    struct road *road;
    GArray *riders;
    struct submission *jobs; /* the riders', side by side while they travel */
};

static int compare_roads(const void *one, const void *other)
{
    const struct road *a = one;
    const struct road *b = other;
    return strcmp(a->project, b->project)
               ?: strcmp(a->queue, b->queue) ?: (int)a->priority - (int)b->priority;
}

static void close_if_empty(struct road *road)
{
    if (road->moving == 0 && !road->gathering) {
        g_tree_remove(road->convoys->roads, road);
        alarm_free(road->departure);
        g_free(road->project);
        g_free(road->queue);
        g_free(road);
    }
}

static delivery_done on_arrived;

static void depart(void *context)
{
    struct road *road = context;
    struct convoy *convoy = g_steal_pointer(&road->gathering);
    guint count = convoy->riders->len;
    alarm_cancel(road->departure);
    road->moving++;
    convoy->jobs = g_new(struct submission, count);
    for (guint i = 0; i < count; i++) {
        convoy->jobs[i] = *g_array_index(convoy->riders, struct rider, i).job;
    }
    delivery_start(road->convoys->services,
                   (struct submissions){road->project, NULL, convoy->jobs, count}, on_arrived,
                   convoy);
}

static void on_arrived(void *context, const struct delivery_report *report)
{
    g_autofree struct convoy *convoy = context;
    g_autoptr(GArray) riders = convoy->riders;
    g_autofree struct submission *jobs = convoy->jobs;
    struct road *road = convoy->road;
    if (road->gathering) {
        depart(road);
    }
    for (guint i = 0; i < riders->len; i++) {
        struct rider rider = g_array_index(riders, struct rider, i);
        *rider.job = jobs[i];
        if (report->is_refused && riders->len > 1) {
            /* A delivery is refused whole, so each job then goes by itself. */
            delivery_start(road->convoys->services,
                           (struct submissions){rider.project, NULL, rider.job, 1}, rider.done,
                           rider.context);
        } else {
            bool is_new = jobs[i].reservation != RESERVATION_KNOWN;
            rider.done(rider.context,
                       &(struct delivery_report){is_new ? report->err : NULL, report->is_refused,
                                                 .new_jobs = is_new});
        }
    }
    road->moving--;
    close_if_empty(road);
}

static struct road *find_road(struct convoys *convoys, const char *project,
                              const struct submission *job)
{
    struct road wanted = {(char *)project, job->queue, job->priority, .convoys = convoys};
    struct road *road = g_tree_lookup(convoys->roads, &wanted);
    if (!road) {
        road = g_memdup2(&wanted, sizeof wanted);
        road->project = g_strdup(project);
        road->queue = g_strdup(job->queue);
        road->departure = alarm_new(convoys->services->base, depart, road);
        g_tree_insert(convoys->roads, road, road);
    }
    return road;
}

void convoys_take(struct convoys *convoys, const char *project, struct submission *job,
                  delivery_done *done, void *context)
{
    if (job->steps || g_bytes_get_size(job->document) > LARGEST_BYTES) {
        delivery_start(convoys->services, (struct submissions){project, NULL, job, 1}, done,
                       context);
        return;
    }
    struct road *road = find_road(convoys, project, job);
    if (!road->gathering) {
        road->gathering = g_new0(struct convoy, 1);
        road->gathering->road = road;
        road->gathering->riders = g_array_new(false, false, sizeof(struct rider));
        alarm_set(road->departure, road->moving > 0 ? GATHER_MS : 0);
    }
    g_array_append_vals(road->gathering->riders, &(struct rider){project, job, done, context}, 1);
    if (road->gathering->riders->len == SUBMISSIONS_PER_CALL || convoys->is_stopping) {
        depart(road);
    }
}

struct convoys *convoys_new(struct services *services)
{
    struct convoys convoys = {services, g_tree_new(compare_roads), false};
    return g_memdup2(&convoys, sizeof convoys);
}

void convoys_stop(struct convoys *convoys)
{
    convoys->is_stopping = true;
    for (GTreeNode *at = g_tree_node_first(convoys->roads); at; at = g_tree_node_next(at)) {
        struct road *road = g_tree_node_key(at);
        if (road->gathering) {
            depart(road);
        }
    }
}

void convoys_free(struct convoys *convoys)
{
    g_tree_unref(convoys->roads);
    g_free(convoys);
}
