#include "dispatcher/watches.h"

#include <glib.h>
#include <stdint.h>
#include <string.h>

/* A tree, since subjects hold ids that users choose, and GLib's string hash is unkeyed. */
struct watches {
    GTree *tree; /* of watches, by subject and then by address */
};

struct watch {
    struct watches *watches;
    const char *subject;
    void (*heard)(
        void *context); /* NULL in a search key, which sorts before its subject's watches */
    void *context;
};

static int compare(const void *left, const void *right)
{
    const struct watch *a = left;
    const struct watch *b = right;
    uintptr_t rank_a = a->heard ? (uintptr_t)a : 0;
    uintptr_t rank_b = b->heard ? (uintptr_t)b : 0;
    return strcmp(a->subject, b->subject) ?: (rank_a > rank_b) - (rank_a < rank_b);
}

struct watches *watches_new(void)
{
    struct watches *watches = g_new(struct watches, 1);
    watches->tree = g_tree_new(compare);
    return watches;
}

void watches_free(struct watches *watches)
{
    g_tree_unref(watches->tree);
    g_free(watches);
}

void watches_notify(struct watches *watches, const char *subject)
{
    GTreeNode *node = g_tree_lower_bound(watches->tree, &(struct watch){.subject = subject ?: ""});
    for (; node; node = g_tree_node_next(node)) {
        const struct watch *watch = g_tree_node_key(node);
        if (subject && !g_str_equal(watch->subject, subject)) {
            break;
        }
        watch->heard(watch->context);
    }
}

struct watch *watch_new(struct watches *watches, const char *subject, void (*heard)(void *context),
                        void *context)
{
    struct watch *watch = g_new(struct watch, 1);
    *watch = (struct watch){watches, g_strdup(subject), heard, context};
    g_tree_insert(watches->tree, watch, NULL);
    return watch;
}

void watch_free(struct watch *watch)
{
    g_tree_remove(watch->watches->tree, watch);
    g_free((char *)watch->subject);
    g_free(watch);
}
