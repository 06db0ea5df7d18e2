/* Joins two connected sockets. Bytes wait in the kernel's buffers, and never in ours. */
#pragma once

#include "sandbox/gateway/loop.h"

struct stream_end {
    struct watch watch;
    bool is_drained; /* all that it will ever send has been passed on */
    bool is_full;
    bool is_broken; /* it takes nothing more */
    bool is_cut;    /* and it broke before its end of file, so what it sent may be a part */
};

/* Notes the error that a call on it gave, which the socket tells only once. */
void stream_break(struct stream_end *end, int errnum);

/* Moves what can be moved, both ways. `events` are what epoll reported of `end`. */
void stream_pump(struct stream_end *end, struct stream_end *other, uint32_t events);

/* Whether both can be closed, with nothing lost. */
bool stream_is_over(const struct stream_end *end, const struct stream_end *other);

/* With `is_reset` its peer sees an error, and does not take a part for the whole. */
void stream_close(struct stream_end *end, bool is_reset);
