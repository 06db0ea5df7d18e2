/* multipart/form-data, as a stream. It keeps no bytes: what it leaves must be offered again. */
#pragma once

#include "lib/base/error.h"
#include "lib/wire/buffer.h"

#define MULTIPART_HEADERS_MAX ((size_t)16 * 1024) /* of one part */

enum multipart_news {
    MULTIPART_HUNGRY, /* nothing, until there are more bytes */
    MULTIPART_PART,   /* one begins: see `name` and `filename` */
    MULTIPART_DATA,   /* see `data` */
    MULTIPART_PART_END,
    MULTIPART_END,
};

struct multipart {
    enum multipart_news news;
    char *name, *filename; /* of the present part, or NULL */
    struct cursor data;    /* borrowed from the input */

    /* Private. */
    char *delimiter;
    enum {
        MULTIPART_AT_START,
        MULTIPART_IN_PREAMBLE,
        MULTIPART_AT_HEADERS,
        MULTIPART_IN_PART,
    } place;
};

/* Takes the boundary from a Content-Type. Clear it even after a failure. */
bool multipart_init(struct multipart *multipart, const char *content_type, struct error *err);
void multipart_clear(struct multipart *multipart);

/* Sets `news`, and moves `in` past what that took. It leaves less than MULTIPART_HEADERS_MAX. */
bool multipart_next(struct multipart *multipart, struct cursor *in, struct error *err);
