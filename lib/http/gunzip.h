/* Undoes `Content-Encoding: gzip`, a bounded stretch at a time. */
#pragma once

#include <glib.h>

#include "lib/base/error.h"
#include "lib/wire/buffer.h"

struct gunzip;

struct gunzip *gunzip_new(void);

/* Accepts NULL. */
void gunzip_free(struct gunzip *gunzip);

/* Takes a reference to the next bytes. Only while gunzip_has_more() is false. */
void gunzip_offer(struct gunzip *gunzip, GBytes *bytes, bool is_last);

/* Whether gunzip_take() has something to do. False after the last bytes means that all was sound.
 */
bool gunzip_has_more(const struct gunzip *gunzip);

/* Adds up to `size` bytes to `out`. ERROR_INVALID if the input is damaged or cut short. */
bool gunzip_take(struct gunzip *gunzip, struct buffer *out, size_t size, struct error *err);
