#include "lib/http/gunzip.h"

#define ZLIB_CONST
#include <zlib.h>

#define GZIP_ONLY 16

struct gunzip {
    z_stream stream;
    GBytes *offered;
    bool is_last, has_more;
    bool is_whole; /* at the end of a member, of which there may be several */
};

struct gunzip *gunzip_new(void)
{
    struct gunzip *gunzip = g_new0(struct gunzip, 1);
    if (inflateInit2(&gunzip->stream, MAX_WBITS + GZIP_ONLY) != Z_OK) {
        abort();
    }
    return gunzip;
}

void gunzip_free(struct gunzip *gunzip)
{
    if (gunzip) {
        inflateEnd(&gunzip->stream);
        g_bytes_unref(gunzip->offered);
        g_free(gunzip);
    }
}

void gunzip_offer(struct gunzip *gunzip, GBytes *bytes, bool is_last)
{
    g_bytes_unref(gunzip->offered);
    gunzip->offered = g_bytes_ref(bytes);
    gunzip->stream.next_in = g_bytes_get_data(bytes, NULL);
    gunzip->stream.avail_in = (uInt)g_bytes_get_size(bytes);
    gunzip->is_last = is_last;
    gunzip->has_more = true;
}

bool gunzip_has_more(const struct gunzip *gunzip)
{
    return gunzip->has_more;
}

bool gunzip_take(struct gunzip *gunzip, struct buffer *out, size_t size, struct error *err)
{
    z_stream *stream = &gunzip->stream;
    if (gunzip->is_whole && stream->avail_in > 0) {
        inflateReset(stream);
    }
    stream->next_out = buffer_reserve(out, size);
    stream->avail_out = (uInt)size;
    int status = inflate(stream, Z_NO_FLUSH);
    buffer_commit(out, size - stream->avail_out);
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) {
        return error_set(err, ERROR_INVALID, "the body is not sound gzip: %s", stream->msg ?: "");
    }
    gunzip->is_whole = status == Z_STREAM_END;
    gunzip->has_more = stream->avail_in > 0 || (stream->avail_out == 0 && !gunzip->is_whole);
    return gunzip->has_more || gunzip->is_whole || !gunzip->is_last ||
           error_set(err, ERROR_INVALID, "the body's gzip is cut short");
}
