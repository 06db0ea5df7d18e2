/* AES-256-GCM with a random nonce. Safe on any thread. */
#pragma once

#include <glib.h>

#include "lib/digest/digest.h"

/* The result only opens with the same key and `label`. */
GBytes *cipher_seal(struct digest key, const char *label, const void *data, size_t size);

/* NULL if the key or the label is another, or the bytes were changed. */
GBytes *cipher_open(struct digest key, const char *label, const void *sealed, size_t size);
