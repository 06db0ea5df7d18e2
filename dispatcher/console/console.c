#include "dispatcher/console/console.h"

#include <string.h>

#include "dispatcher/resources/resources.h"

/* Only these files run, and with Trusted Types and no policy, no string can become markup. */
#define POLICY                                                                     \
    "default-src 'none'; script-src 'self'; base-uri 'none'; form-action 'none'; " \
    "require-trusted-types-for 'script'; trusted-types 'none'; "

static const struct http_pair console_headers[] = {
    {"Content-Security-Policy",
     POLICY "style-src 'self'; connect-src 'self'; img-src 'self' data: blob:; "
            "media-src 'self' blob:; frame-src 'self'; frame-ancestors 'none'"},
    {"Cross-Origin-Opener-Policy", "same-origin"},
    {"Cross-Origin-Resource-Policy", "same-origin"},
    {0},
};

/* xterm.js writes styles, so its page has an origin of its own, and connects to nothing. */
static const struct http_pair terminal_headers[] = {
    {"Content-Security-Policy",
     POLICY "style-src 'self' 'unsafe-inline'; sandbox allow-scripts; frame-ancestors 'self'"},
    {0},
};

static const struct http_pair common_headers[] = {
    {"Referrer-Policy", "no-referrer"},
    {"X-Content-Type-Options", "nosniff"},
    {"Cache-Control", "no-cache"},
    {0},
};

static void add_headers(struct http_request *request, const struct http_pair *headers)
{
    for (const struct http_pair *header = headers; header->name; header++) {
        http_request_add_header(request, header->name, header->value);
    }
}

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
    add_headers(call->request,
                g_str_has_prefix(file->path, "terminal/") ? terminal_headers : console_headers);
    add_headers(call->request, common_headers);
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
