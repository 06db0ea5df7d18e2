/* How a server treats its heap, so that an idle one is small whatever it did before. */
#pragma once

#include <event2/event.h>

struct thrift *thrift_new(struct event_base *base);

/* Accepts NULL. */
void thrift_free(struct thrift *thrift);
