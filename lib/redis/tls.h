/* Verified TLS around a connection to Redis. Private to this folder. */
#pragma once

#include <event2/bufferevent.h>

#include "config/pem.h"

struct redis_tls;

/* Trusts the files' authorities, or the system's if there are none, to vouch for `host`. */
struct redis_tls *redis_tls_new(const struct pem_files *pem, const char *host, struct error *err);
void redis_tls_free(struct redis_tls *tls);

/* Takes a socket that has just connected. Nothing written is sent until the server is verified. */
struct bufferevent *redis_tls_start(const struct redis_tls *tls, struct bufferevent *plain);

/* If it was TLS that ended the connection: why, and the remedy, to be freed. Or else NULL. */
char *redis_tls_failure(struct bufferevent *socket);
