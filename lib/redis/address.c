#include "lib/redis/address.h"

#include <glib.h>
#include <sys/socket.h>

#define DEFAULT_PORT 6379

static bool take_socket(struct redis_address *address, const char *path, struct error *err)
{
    size_t room = sizeof address->local.sun_path;
    address->local.sun_family = AF_UNIX;
    address->name = g_strdup(path);
    return g_strlcpy(address->local.sun_path, path, room) < room ||
           error_set(err, ERROR_INVALID, "a socket's path may be %zu bytes at most", room - 1);
}

static bool take_host(struct redis_address *address, GUri *uri, struct error *err)
{
    const char *path = g_uri_get_path(uri);
    guint64 database = 0;
    if (*path && path[1] && !g_ascii_string_to_unsigned(path + 1, 10, 0, 65535, &database, NULL)) {
        return error_set(err, ERROR_INVALID, "what follows the host must be a database's number");
    }
    if (g_uri_get_port(uri) == 0) {
        return error_set(err, ERROR_INVALID, "the port must be from 1 to 65535");
    }
    address->database = (int)database;
    address->host = g_strdup(g_uri_get_host(uri));
    address->port = g_uri_get_port(uri) < 0 ? DEFAULT_PORT : g_uri_get_port(uri);
    address->name = g_strdup_printf("%s:%d", address->host, address->port);
    return true;
}

bool redis_address_parse(struct redis_address *address, const char *url, struct error *err)
{
    *address = (struct redis_address){0};
    g_autoptr(GUri) uri = g_uri_parse(url, G_URI_FLAGS_HAS_PASSWORD, NULL);
    const char *scheme = uri && !g_uri_get_query(uri) ? g_uri_get_scheme(uri) : "";
    bool local = g_str_equal(scheme, "unix");
    address->tls = g_str_equal(scheme, "rediss");
    bool remote = address->tls || g_str_equal(scheme, "redis");
    if (!local && (!remote || !*(g_uri_get_host(uri) ?: ""))) {
        return error_set(
            err, ERROR_INVALID,
            "must be redis[s]://[USER:PASSWORD@]HOST[:PORT][/DATABASE] or unix:///PATH");
    }
    address->user = *(g_uri_get_user(uri) ?: "") ? g_strdup(g_uri_get_user(uri)) : NULL;
    address->password = g_strdup(g_uri_get_password(uri));
    return local ? take_socket(address, g_uri_get_path(uri), err) : take_host(address, uri, err);
}

void redis_address_clear(struct redis_address *address)
{
    g_free(address->host);
    g_free(address->user);
    g_free(address->password);
    g_free(address->name);
}
