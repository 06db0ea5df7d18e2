#include "lib/http/seal.h"

#include <errno.h>
#include <gnutls/gnutls.h>

static ssize_t collect(gnutls_transport_ptr_t sealed, const giovec_t *pieces, int count)
{
    if (!sealed) {
        errno = EPIPE;
        return -1;
    }
    ssize_t total = 0;
    for (int i = 0; i < count; i++) {
        g_string_append_len(sealed, pieces[i].iov_base, (gssize)pieces[i].iov_len);
        total += (ssize_t)pieces[i].iov_len;
    }
    return total;
}

GString *seal_last_words(struct MHD_Connection *mhd, GString *text)
{
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(mhd, MHD_CONNECTION_INFO_GNUTLS_SESSION);
    if (!info) {
        return text;
    }
    /* The session dies with libmicrohttpd's connection, so its records are made now and kept. */
    gnutls_session_t session = info->tls_session;
    gnutls_transport_ptr_t source = gnutls_transport_get_ptr(session);
    GString *sealed = g_string_new("");
    gnutls_transport_set_vec_push_function(session, collect);
    gnutls_transport_set_ptr2(session, source, sealed);
    for (ssize_t count = 1; count > 0 && text->len > 0; g_string_erase(text, 0, MAX(count, 0))) {
        count = gnutls_record_send(session, text->str, text->len);
    }
    gnutls_bye(session, GNUTLS_SHUT_WR);
    gnutls_transport_set_ptr2(session, source, NULL);
    g_string_free(text, TRUE);
    return sealed;
}
