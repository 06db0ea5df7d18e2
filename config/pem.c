#include "config/pem.h"

#include <glib.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include "config/kept_file.h"
#include "lib/base/units.h"

/* A distribution's whole bundle of authorities is a quarter of this. */
#define PEM_MAX_BYTES MIB

G_DEFINE_AUTOPTR_CLEANUP_FUNC(BIO, BIO_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(X509, X509_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(EVP_PKEY, EVP_PKEY_free)

/* Given as the passphrase, or OpenSSL would wait for one at the terminal. */
#define NO_PASSPHRASE ""

static X509 *first_certificate(const char *text)
{
    g_autoptr(BIO) source = BIO_new_mem_buf(text, -1);
    X509 *certificate = PEM_read_bio_X509(source, NULL, NULL, NO_PASSPHRASE);
    ERR_clear_error();
    return certificate;
}

char *pem_read_certificates(const char *path, struct error *err)
{
    char *text = file_read_text(path, PEM_MAX_BYTES, err);
    g_autoptr(X509) certificate = text ? first_certificate(text) : NULL;
    if (text && !certificate) {
        error_record(err, ERROR_INVALID, "%s holds no certificate in PEM form", path);
        g_clear_pointer(&text, g_free);
    }
    return text;
}

static bool read_key(struct pem_files *files, struct error *err)
{
    files->key = file_read_text(files->key_file, PEM_MAX_BYTES, err);
    if (!files->key) {
        return false;
    }
    g_autoptr(BIO) source = BIO_new_mem_buf(files->key, -1);
    g_autoptr(EVP_PKEY) key = PEM_read_bio_PrivateKey(source, NULL, NULL, NO_PASSPHRASE);
    g_autoptr(X509) certificate = first_certificate(files->cert);
    bool is_pair = key && X509_check_private_key(certificate, key) == 1;
    ERR_clear_error();
    if (!key) {
        return error_set(err, ERROR_INVALID, "%s holds no key in PEM form without a passphrase",
                         files->key_file);
    }
    return is_pair || error_set(err, ERROR_INVALID, "%s is not the key of the certificate in %s",
                                files->key_file, files->cert_file);
}

bool pem_files_read(struct pem_files *files, const char *section, struct error *err)
{
    if (!files->cert_file != !files->key_file) {
        return error_set(err, ERROR_INVALID, "set both %s.cert_file and %s.key_file, or neither",
                         section, section);
    }
    if (files->ca_file && !(files->ca = pem_read_certificates(files->ca_file, err))) {
        return error_wrap(err, "%s.ca_file", section);
    }
    if (files->cert_file && !(files->cert = pem_read_certificates(files->cert_file, err))) {
        return error_wrap(err, "%s.cert_file", section);
    }
    return !files->key_file || read_key(files, err) || error_wrap(err, "%s.key_file", section);
}

void pem_files_clear(struct pem_files *files)
{
    g_clear_pointer(&files->ca, g_free);
    g_clear_pointer(&files->cert, g_free);
    g_clear_pointer(&files->key, g_free);
}

bool pem_files_are_named(const struct pem_files *files)
{
    return files->ca_file || files->cert_file || files->key_file;
}
