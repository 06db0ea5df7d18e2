#pragma once

#include <stdint.h>

#include "lib/base/error.h"

/* A non-blocking socket that listens on "HOST:PORT" or "[IPV6]:PORT", and its port; or -1. */
int listener_open(const char *address, uint16_t *port, struct error *err);
