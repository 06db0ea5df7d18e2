/* Whole reads and writes on blocking descriptors. */
#pragma once

#include <stddef.h>

#include "lib/base/error.h"

bool fd_write_all(int fd, const void *data, size_t size, struct error *err);

/* Reads until `size` bytes have come or the input ends; *got says how many came. */
bool fd_read_full(int fd, void *data, size_t size, size_t *got, struct error *err);
