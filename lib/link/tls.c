#include <string.h>

#include "lib/digest/digest.h"
#include "lib/link/internal.h"

/* Also the version of what a link carries: ends that differ in it do not shake hands. */
#define IDENTITY "mayfly-link-1"

#define READ_AHEAD_BYTES ((size_t)256 * 1024)
#define WRITE_BEHIND_BYTES (256L * 1024)

static unsigned derive_key(SSL *session, unsigned char *key, unsigned room)
{
    const char *secret = SSL_get_app_data(session);
    struct digest digest = digest_of(secret, strlen(secret));
    if (room < sizeof digest) {
        return 0;
    }
    memcpy(key, &digest, sizeof digest);
    return sizeof digest;
}

static unsigned offer_key(SSL *session, const char *hint, char *identity, unsigned identity_room,
                          unsigned char *key, unsigned room)
{
    (void)hint;
    g_strlcpy(identity, IDENTITY, identity_room);
    return derive_key(session, key, room);
}

static unsigned find_key(SSL *session, const char *identity, unsigned char *key, unsigned room)
{
    return g_strcmp0(identity, IDENTITY) == 0 ? derive_key(session, key, room) : 0;
}

SSL_CTX *link_tls_new(void)
{
    SSL_CTX *tls = SSL_CTX_new(TLS_method());
    if (!tls || !SSL_CTX_set_min_proto_version(tls, TLS1_3_VERSION) ||
        !SSL_CTX_set_ciphersuites(tls, "TLS_AES_128_GCM_SHA256")) {
        g_error("OpenSSL has no TLS 1.3");
    }
    SSL_CTX_set_num_tickets(tls, 0);
    SSL_CTX_set_mode(tls, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    SSL_CTX_set_read_ahead(tls, true);
    SSL_CTX_set_default_read_buffer_len(tls, READ_AHEAD_BYTES);
    SSL_CTX_set_psk_client_callback(tls, offer_key);
    SSL_CTX_set_psk_server_callback(tls, find_key);
    return tls;
}

/* A system call for each record of 16 KiB would cost more than the cipher does. */
static bool gather_writes(SSL *session)
{
    BIO *buffer = BIO_new(BIO_f_buffer());
    if (!buffer || BIO_set_write_buffer_size(buffer, WRITE_BEHIND_BYTES) != 1) {
        return false;
    }
    BIO *socket = SSL_get_wbio(session);
    BIO_up_ref(socket);
    SSL_set0_wbio(session, BIO_push(buffer, socket));
    return true;
}

SSL *link_tls_start(SSL_CTX *tls, int fd, const char *secret, bool dials)
{
    SSL *session = SSL_new(tls);
    if (!session || !SSL_set_fd(session, fd) || !gather_writes(session) ||
        !SSL_set_app_data(session, secret)) {
        g_error("OpenSSL cannot start a session");
    }
    if (dials) {
        /* No authority is trusted, so a server that shows a certificate instead is refused. */
        SSL_set_verify(session, SSL_VERIFY_PEER, NULL);
        SSL_set_connect_state(session);
    } else {
        SSL_set_accept_state(session);
    }
    return session;
}
