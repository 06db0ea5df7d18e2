/* The archives that clients upload for COPY. Each is a blob, found by the client's own digest. */
#pragma once

#include "dispatcher/services.h"
#include "lib/digest/digest.h"

/* Blocks. ERROR_NOT_FOUND unless the project has uploaded it lately. */
bool uploads_find(const struct services *services, const char *project, const char *hash,
                  struct digest_hex *blob, struct error *err);
