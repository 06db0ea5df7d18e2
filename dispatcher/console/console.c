#include "dispatcher/console/console.h"

#include <string.h>

#include "dispatcher/resources/resources.h"

/* Only these files run, and with Trusted Types and no policy, no string can become markup. */
#define POLICY                                                                      \
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; " \
    "img-src 'self' data:; media-src 'self'; frame-src 'self'; "                    \
    "base-uri 'none'; form-action 'none'; "                                         \
    "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

static const struct http_pair headers[] = {
    {"Content-Security-Policy", POLICY},
    {"Cross-Origin-Opener-Policy", "same-origin"},
    {"Cross-Origin-Resource-Policy", "same-origin"},
    {"Referrer-Policy", "no-referrer"},
    {"X-Content-Type-Options", "nosniff"},
    {"Cache-Control", "no-cache"},
};

/* These are not in media_type_of(), which names only types that are safe for users' files. */
static const char *type_of(const struct console_file *file)
{
    static const struct http_pair types[] = {
        {".html", "text/html; charset=utf-8"},
        {".js", "text/javascript; charset=utf-8"},
        {".css", "text/css; charset=utf-8"},
        {".svg", "image/svg+xml"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(types); i++) {
        if (g_str_has_suffix(file->path, types[i].name)) {
            return types[i].value;
        }
    }
    return "application/octet-stream";
}

static void send_file(struct call *call)
{
    const struct console_file *file = console_files;
    while (file->path && !g_str_equal(file->path, call->path ?: "index.html")) {
        file++;
    }
    if (!file->path) {
        call_fail(call, &(struct error){ERROR_NOT_FOUND, .message = "there is no such file"});
        return;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(headers); i++) {
        http_request_add_header(call->request, headers[i].name, headers[i].value);
    }
    http_request_add_header(call->request, "ETag", file->tag);
    /* The header is a list, and a proxy that compresses marks a tag as weak. */
    if (strstr(http_request_header(call->request, "If-None-Match") ?: "", file->tag)) {
        http_request_reply(call->request, 304, NULL, "", 0);
    } else {
        http_request_reply(call->request, 200, type_of(file), file->text, strlen(file->text));
    }
    call_free(call);
}

static const struct field parameters[] = {
    {PARAMETER("project", text), .help = "The one to show. The page reads it."},
    {0},
};

static const struct route routes[] = {
    {"GET", "/", SCOPE_OPEN, send_file, .parameters = {"project"}},
    {"GET", "/console/{path}", SCOPE_OPEN, .handler = send_file},
    {0},
};

const struct resource console_resource = {.routes = routes, .parameters = parameters};
