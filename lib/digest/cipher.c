#include "lib/digest/cipher.h"

#include <openssl/evp.h>
#include <openssl/rand.h>
#include <string.h>

#define NONCE_BYTES 12
#define TAG_BYTES 16

/* `tag` is written when sealing, and checked when opening. */
static bool transform(bool seals, struct digest key, const char *label, const uint8_t *nonce,
                      uint8_t *tag, const uint8_t *from, uint8_t *to, size_t size)
{
    EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    int length = 0;
    bool is_good =
        EVP_CipherInit_ex(cipher, EVP_aes_256_gcm(), NULL, key.bytes, nonce, seals) &&
        EVP_CipherUpdate(cipher, NULL, &length, (const uint8_t *)label, (int)strlen(label)) &&
        EVP_CipherUpdate(cipher, to, &length, from, (int)size) &&
        (seals || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_SET_TAG, TAG_BYTES, tag)) &&
        EVP_CipherFinal_ex(cipher, to + size, &length) &&
        (!seals || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_GET_TAG, TAG_BYTES, tag));
    EVP_CIPHER_CTX_free(cipher);
    return is_good;
}

GBytes *cipher_seal(struct digest key, const char *label, const void *data, size_t size)
{
    uint8_t *sealed = g_malloc(NONCE_BYTES + TAG_BYTES + size);
    uint8_t *tag = sealed + NONCE_BYTES;
    if (RAND_bytes(sealed, NONCE_BYTES) != 1 ||
        !transform(true, key, label, sealed, tag, data, tag + TAG_BYTES, size)) {
        abort();
    }
    return g_bytes_new_take(sealed, NONCE_BYTES + TAG_BYTES + size);
}

GBytes *cipher_open(struct digest key, const char *label, const void *sealed, size_t size)
{
    if (size < NONCE_BYTES + TAG_BYTES) {
        return NULL;
    }
    size -= NONCE_BYTES + TAG_BYTES;
    uint8_t *tag = (uint8_t *)sealed + NONCE_BYTES;
    g_autofree uint8_t *plain = g_malloc(size + 1);
    return transform(false, key, label, sealed, tag, tag + TAG_BYTES, plain, size)
               ? g_bytes_new_take(g_steal_pointer(&plain), size)
               : NULL;
}
