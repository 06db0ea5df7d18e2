#pragma once

#include "dispatcher/live/files.h"

/* A file's metadata as a new object, or NULL if it has none. */
json_t *filesystem_metadata(const struct file_facts *facts);
