/*
 * Waiting for Redis. Include it after a struct walk that has `base`, `is_answered`, and `check` as
 * await() takes it.
 */
#pragma once

static void on_reply(void *context, const struct redis_reply *reply, const struct error *err)
{
    struct walk *walk = context;
    if (err) {
        fail_msg("%s", err->message);
    }
    if (walk->check) {
        walk->check(walk, reply);
    }
    walk->is_answered = true;
}

static void await(struct walk *walk, void (*check)(struct walk *, const struct redis_reply *))
{
    walk->check = check;
    for (walk->is_answered = false; !walk->is_answered;) {
        event_base_loop(walk->base, EVLOOP_ONCE);
    }
}
