/* Where previews are: PORT-ID.DOMAIN, with the scheme and the port of the API. */
#pragma once

#include "dispatcher/api/call.h"
#include "lib/base/id.h"

struct preview {
    char id[ID_LENGTH + 1]; /* of the sandbox */
    uint16_t port;          /* inside it */
};

/* Whether the call's Host is a preview's. If no sandbox can have that address, the port is 0. */
bool preview_from_host(const struct call *call, struct preview *preview);

/* "http" or "https". */
const char *preview_scheme(const struct settings *settings);

/* As "http://3000-ID.localhost:7700/". To be freed. */
char *preview_url(const struct call *call, const struct preview *preview);
