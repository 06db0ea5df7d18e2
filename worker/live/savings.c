#include "worker/live/savings.h"

/* Each has a helper sandbox, a thread, and a part of an upload in memory. */
#define AT_ONCE 8

struct savings *savings_new(struct event_base *base, struct error *err)
{
    struct savings *savings = g_new(struct savings, 1);
    *savings = (struct savings){turns_new(base, AT_ONCE, err), turns_new(base, AT_ONCE, err),
                                g_hash_table_new(NULL, NULL)};
    if (!savings->outward || !savings->inward) {
        g_clear_pointer(&savings, savings_free);
    }
    return savings;
}

void savings_free(struct savings *savings)
{
    if (savings) {
        turns_free(savings->outward);
        turns_free(savings->inward);
        g_hash_table_unref(savings->by_sandbox);
        g_free(savings);
    }
}
