#include "dispatcher/live/links.h"
#include <errno.h>

struct links {
    struct link_home *home;
    GHashTable *by_worker;
    bool is_closed;
};

static gboolean is_link(void *worker, void *link, void *wanted)
{
    (void)worker;
    return link == wanted;
}

static void on_broken(void *context, struct link *link)
{
    g_hash_table_foreach_remove(((struct links *)context)->by_worker, is_link, link);
}

struct links *links_new(struct event_base *base)
{
    static const struct link_events events = {.broken = on_broken};
    struct links *links = g_new(struct links, 1);
    *links = (struct links){
        link_home_new(base, &events, links),
        .by_worker =
            g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)link_free),
    };
    return links;
}

void links_close(struct links *links)
{
    links->is_closed = true;
    g_hash_table_remove_all(links->by_worker);
}

void links_free(struct links *links)
{
    if (links) {
        g_hash_table_unref(links->by_worker);
        link_home_free(links->home);
        g_free(links);
    }
}

void links_carry(struct links *links, const struct live_record *record, struct stream *stream)
{
    struct error err = {ERROR_UNAVAILABLE, .message = "this dispatcher is stopping"};
    struct link *link = g_hash_table_lookup(links->by_worker, record->worker);
    if (!link && !links->is_closed &&
        (link = link_dial(links->home, record->address, record->secret, &err))) {
        g_hash_table_insert(links->by_worker, g_strdup(record->worker), link);
    }
    if (link) {
        link_carry(link, stream);
    } else {
        err.errnum = ENOLINK;
        stream_strand(stream, &err);
    }
}
