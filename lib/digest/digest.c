#include "lib/digest/digest.h"

#include <glib.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>

struct hasher {
    EVP_MD_CTX *state;
};

/* With SHA-256, OpenSSL fails only for want of memory. */
static void must(bool succeeded)
{
    if (!succeeded) {
        g_error("OpenSSL cannot compute SHA-256");
    }
}

void digest_init(void)
{
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
}

/* EVP_sha256() would have OpenSSL look the algorithm up on each use, under a lock. */
static const EVP_MD *sha256(void)
{
    static EVP_MD *fetched;
    if (g_once_init_enter(&fetched)) {
        EVP_MD *found = EVP_MD_fetch(NULL, "SHA256", NULL);
        must(found);
        g_once_init_leave(&fetched, found);
    }
    return fetched;
}

struct digest digest_of(const void *data, size_t size)
{
    struct digest digest;
    must(EVP_Digest(data, size, digest.bytes, NULL, sha256(), NULL));
    return digest;
}

struct digest digest_hmac(const void *key, size_t key_size, const void *data, size_t size)
{
    g_assert(key_size <= INT_MAX);
    struct digest digest;
    /* To OpenSSL a NULL key is no key at all, rather than an empty one. */
    must(HMAC(sha256(), key ? key : "", (int)key_size, data, size, digest.bytes, NULL));
    return digest;
}

struct digest_hex digest_to_hex(struct digest digest)
{
    static const char digits[] = "0123456789abcdef";
    struct digest_hex hex = {""};
    for (size_t i = 0; i < DIGEST_BYTES; i++) {
        hex.text[2 * i] = digits[digest.bytes[i] / 16];
        hex.text[2 * i + 1] = digits[digest.bytes[i] % 16];
    }
    return hex;
}

bool digest_equal(struct digest a, struct digest b)
{
    return CRYPTO_memcmp(a.bytes, b.bytes, DIGEST_BYTES) == 0;
}

struct hasher *hasher_new(void)
{
    struct hasher *hasher = g_new(struct hasher, 1);
    hasher->state = EVP_MD_CTX_new();
    must(hasher->state && EVP_DigestInit_ex(hasher->state, sha256(), NULL));
    return hasher;
}

void hasher_add(struct hasher *hasher, const void *data, size_t size)
{
    must(EVP_DigestUpdate(hasher->state, data, size));
}

struct digest hasher_finish(struct hasher *hasher)
{
    struct digest digest;
    must(EVP_DigestFinal_ex(hasher->state, digest.bytes, NULL));
    must(EVP_DigestInit_ex(hasher->state, NULL, NULL));
    return digest;
}

struct digest hasher_peek(const struct hasher *hasher)
{
    struct hasher *copy = hasher_new();
    must(EVP_MD_CTX_copy_ex(copy->state, hasher->state));
    struct digest digest = hasher_finish(copy);
    hasher_free(copy);
    return digest;
}

void hasher_free(struct hasher *hasher)
{
    if (hasher) {
        EVP_MD_CTX_free(hasher->state);
        g_free(hasher);
    }
}

void hasher_drop(struct hasher **hasher)
{
    hasher_free(g_steal_pointer(hasher));
}
