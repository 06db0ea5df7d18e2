/* SHA-256 and HMAC-SHA-256. Nothing here can fail, and all of it is safe on any thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * Call it first of all. Otherwise OpenSSL frees its state at exit, under threads that are still
 * ending.
 */
void digest_init(void);

#define DIGEST_BYTES 32
#define DIGEST_HEX_LENGTH 64

struct digest {
    uint8_t bytes[DIGEST_BYTES];
};

struct digest_hex {
    char text[DIGEST_HEX_LENGTH + 1]; /* in lower case */
};

struct digest digest_of(const void *data, size_t size);
struct digest digest_hmac(const void *key, size_t key_size, const void *data, size_t size);
struct digest_hex digest_to_hex(struct digest digest);

/* Compares secrets in a time that does not depend on where they differ. */
bool digest_equal(struct digest a, struct digest b);

/* The SHA-256 of bytes that come in pieces. One thread at a time may use it. */
struct hasher;

struct hasher *hasher_new(void);
void hasher_add(struct hasher *hasher, const void *data, size_t size);

/* The digest of all that was added. The hasher then starts afresh. */
struct digest hasher_finish(struct hasher *hasher);

/* The digest of all that was added so far. */
struct digest hasher_peek(const struct hasher *hasher);

void hasher_free(struct hasher *hasher);

/* For CLEANUP(): frees *hasher. */
void hasher_drop(struct hasher **hasher);
