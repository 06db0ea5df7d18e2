#include "dispatcher/previews/token.h"

#include <inttypes.h>
#include <string.h>

#include "dispatcher/previews/previews.h"
#include "dispatcher/signing.h"
#include "lib/base/cleanup.h"
#include "lib/base/clock.h"

#define SIGNATURE_DIGITS 40

/* Its server runs any code that it is sent, and E2B's clients make sandboxes public by default. */
#define INTERPRETER_PORT 49999

bool preview_is_public(const struct preview *preview, const struct live_record *record)
{
    CLEANUP(live_order_drop)
    struct live_order *order = live_order_parse(record->order, &(struct error){0});
    return order && order->is_public && preview->port != INTERPRETER_PORT;
}

const char *token_cookie(const struct settings *settings)
{
    /* A browser lets no other host set a cookie with this prefix, which needs HTTPS. */
    return g_str_equal(preview_scheme(settings), "https") ? "__Host-" TOKEN_PARAMETER
                                                          : TOKEN_PARAMETER;
}

/* No project is named, since a sandbox's id is the fleet's: a token is checked without a look-up.
 */
static size_t find_keys(const struct settings *settings, struct digest keys[SIGNING_KEYS_MAX])
{
    return signing_keys(settings, "previews", "", keys);
}

static char *sign(struct digest key, const struct preview *preview, int64_t expiry_ms)
{
    g_autofree char *text =
        g_strdup_printf("%s %d %" PRId64, preview->id, expiry_ms ? preview->port : 0, expiry_ms);
    struct digest mac = digest_hmac(key.bytes, sizeof key.bytes, text, strlen(text));
    return g_strdup_printf("%" PRId64 ".%.*s", expiry_ms, SIGNATURE_DIGITS,
                           digest_to_hex(mac).text);
}

char *token_make(const struct settings *settings, const struct preview *preview, int64_t expiry_ms)
{
    struct digest keys[SIGNING_KEYS_MAX];
    find_keys(settings, keys);
    return sign(keys[0], preview, expiry_ms);
}

char *previews_lasting_token(const struct settings *settings, const char *id)
{
    struct preview preview = {0};
    g_strlcpy(preview.id, id, sizeof preview.id);
    return token_make(settings, &preview, 0);
}

int64_t token_expiry_ms(const char *token)
{
    return g_ascii_strtoll(token, NULL, 10);
}

bool token_check(const struct settings *settings, const struct preview *preview, const char *token,
                 struct error *err)
{
    struct digest keys[SIGNING_KEYS_MAX];
    size_t count = find_keys(settings, keys);
    int64_t expiry_ms = token_expiry_ms(token);
    bool is_signed = false;
    for (size_t i = 0; i < count; i++) {
        g_autofree char *right = sign(keys[i], preview, expiry_ms);
        is_signed |= digest_equal(digest_of(right, strlen(right)), digest_of(token, strlen(token)));
    }
    if (!is_signed) {
        return error_set(err, ERROR_FORBIDDEN,
                         "this link is incomplete, was changed, or is for another preview");
    }
    return expiry_ms == 0 || expiry_ms > clock_wall_ms() ||
           error_set(err, ERROR_FORBIDDEN, "this link has expired");
}
