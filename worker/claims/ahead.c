/*
 * A worker that is quick with a backlog claims jobs ahead of its room, and reports them together.
 * Most of what a call costs Redis is the same for one job as for twenty.
 */
#include "lib/base/clock.h"
#include "worker/claims/holdings.h"

/* It asks for as many as it would start in this time, and gives back those left after twice that.
 */
#define AHEAD_MS 100

void room_add(struct size *room, struct size size, int sign)
{
    room->cpu_millis += sign * size.cpu_millis;
    room->memory_bytes += sign * size.memory_bytes;
    room->disk_bytes += sign * size.disk_bytes;
}

static void start(struct holding *holding)
{
    holding->has_room = true;
    room_add(&holding->claims->request.room, run_size(holding->run), -1);
    run_start(holding->run);
}

void ahead_take(struct holding *holding)
{
    struct claims *claims = holding->claims;
    if (holding->was_ahead) {
        g_queue_push_tail(&claims->ahead, holding);
        claims->ahead_since_ms = clock_boot_ms();
        alarm_set(claims->patience, 2 * AHEAD_MS);
    } else {
        start(holding);
    }
}

static bool fits(struct size size, struct size room)
{
    return size.cpu_millis <= room.cpu_millis && size.memory_bytes <= room.memory_bytes &&
           size.disk_bytes <= room.disk_bytes;
}

/* A claim that is under way, or whose reply was lost, may fill all the room that it named. */
void ahead_advance(struct claims *claims)
{
    while (claims->ahead.head && !claims->is_claiming && !claims->must_repeat_claim &&
           !claims->has_rival) {
        struct holding *holding = claims->ahead.head->data;
        if (!fits(run_size(holding->run), claims->request.room)) {
            return;
        }
        g_queue_pop_head(&claims->ahead);
        holding->ahead_ms = clock_boot_ms() - claims->ahead_since_ms;
        start(holding);
    }
}

void ahead_leave(struct holding *holding)
{
    struct claims *claims = holding->claims;
    if (!holding->has_room) {
        g_queue_remove(&claims->ahead, holding);
        return;
    }
    room_add(&claims->request.room, run_size(holding->run), +1);
    int64_t gap_us = MIN(holding->ended_us - claims->last_end_us, AHEAD_MS * 1000);
    claims->gap_us += (gap_us - claims->gap_us) / 8;
    claims->last_end_us = holding->ended_us;
}

void ahead_give_up(void *context)
{
    struct claims *claims = context;
    while (claims->ahead.head) {
        struct holding *holding = g_queue_pop_head(&claims->ahead);
        run_abandon(holding->run, VERDICT_UNSTARTED, NULL);
        claims->gap_us = AHEAD_MS * 1000;
    }
}

int64_t ahead_wanted(const struct claims *claims)
{
    int64_t gap_us = MAX(claims->gap_us, clock_boot_us() - claims->last_end_us);
    int64_t count = AHEAD_MS * 1000 / MAX(gap_us, 1);
    return claims->ahead.head || count < 2 ? 0 : count;
}
