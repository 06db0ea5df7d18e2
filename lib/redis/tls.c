#include "lib/redis/tls.h"

#include <event2/bufferevent_ssl.h>
#include <glib.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(BIO, BIO_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(X509, X509_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(EVP_PKEY, EVP_PKEY_free)

struct redis_tls {
    SSL_CTX *context;
    char *server_name; /* NULL for an address, which may not be sent as one */
};

static bool trust(SSL_CTX *context, const char *authorities)
{
    if (!authorities) {
        return SSL_CTX_set_default_verify_paths(context);
    }
    g_autoptr(BIO) source = BIO_new_mem_buf(authorities, -1);
    for (X509 *next; (next = PEM_read_bio_X509(source, NULL, NULL, NULL)); X509_free(next)) {
        X509_STORE_add_cert(SSL_CTX_get_cert_store(context), next);
    }
    return true;
}

static bool present(SSL_CTX *context, const struct pem_files *pem)
{
    g_autoptr(BIO) chain = BIO_new_mem_buf(pem->cert, -1);
    g_autoptr(BIO) secret = BIO_new_mem_buf(pem->key, -1);
    g_autoptr(X509) own = PEM_read_bio_X509(chain, NULL, NULL, NULL);
    g_autoptr(EVP_PKEY) key = PEM_read_bio_PrivateKey(secret, NULL, NULL, NULL);
    bool is_good = SSL_CTX_use_certificate(context, own) && SSL_CTX_use_PrivateKey(context, key);
    for (X509 *next; is_good && (next = PEM_read_bio_X509(chain, NULL, NULL, NULL));) {
        is_good = SSL_CTX_add1_chain_cert(context, next);
        X509_free(next);
    }
    return is_good;
}

static bool expect_host(SSL_CTX *context, const char *host)
{
    X509_VERIFY_PARAM *checks = SSL_CTX_get0_param(context);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    X509_VERIFY_PARAM_set_hostflags(checks, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return g_hostname_is_ip_address(host) ? X509_VERIFY_PARAM_set1_ip_asc(checks, host)
                                          : X509_VERIFY_PARAM_set1_host(checks, host, 0);
}

struct redis_tls *redis_tls_new(const struct pem_files *pem, const char *host, struct error *err)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    struct redis_tls *tls = g_new(struct redis_tls, 1);
    *tls = (struct redis_tls){context, g_hostname_is_ip_address(host) ? NULL : g_strdup(host)};
    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) ||
        !expect_host(context, host) || !trust(context, pem->ca) ||
        (pem->cert && !present(context, pem))) {
        error_record(err, ERROR_INVALID, "set up TLS with redis.ca_file and redis.cert_file: %s",
                     ERR_reason_error_string(ERR_peek_last_error()) ?: "OpenSSL gave no cause");
        g_clear_pointer(&tls, redis_tls_free);
    }
    /* Reading to the end of a list of certificates leaves an error behind. */
    ERR_clear_error();
    return tls;
}

void redis_tls_free(struct redis_tls *tls)
{
    if (tls) {
        SSL_CTX_free(tls->context);
        g_free(tls->server_name);
        g_free(tls);
    }
}

struct bufferevent *redis_tls_start(const struct redis_tls *tls, struct bufferevent *plain)
{
    struct event_base *base = bufferevent_get_base(plain);
    int fd = bufferevent_getfd(plain);
    bufferevent_setfd(plain, -1);
    bufferevent_free(plain);
    SSL *session = SSL_new(tls->context);
    if (!session || (tls->server_name && !SSL_set_tlsext_host_name(session, tls->server_name))) {
        g_error("OpenSSL cannot start a session");
    }
    return bufferevent_openssl_socket_new(base, fd, session, BUFFEREVENT_SSL_CONNECTING,
                                          BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS);
}

char *redis_tls_failure(struct bufferevent *socket)
{
    const SSL *session = bufferevent_openssl_get_ssl(socket);
    long verdict = session ? SSL_get_verify_result(session) : X509_V_OK;
    if (verdict != X509_V_OK) {
        return g_strdup_printf("its certificate is refused (%s): it must be valid, be signed by "
                               "redis.ca_file, and name the host in redis.url",
                               X509_verify_cert_error_string(verdict));
    }
    for (unsigned long code; session && (code = bufferevent_get_openssl_error(socket));) {
        int reason = ERR_GET_LIB(code) == ERR_LIB_SSL ? ERR_GET_REASON(code) : 0;
        if (reason == SSL_R_WRONG_VERSION_NUMBER) {
            return g_strdup("it does not speak TLS: check the scheme and port in redis.url");
        }
        if (reason >= SSL_AD_REASON_OFFSET) {
            return g_strdup_printf("it broke off TLS (%s): check redis.cert_file",
                                   ERR_reason_error_string(code) ?: "an alert");
        }
    }
    return NULL;
}
