#include "lib/redis/refusal.h"

#include <glib.h>
#include <string.h>

#define CHECK_PASSWORD " (check the user and password in redis.url)"
#define CHECK_RIGHTS " (the ACL of the user in redis.url must allow this)"

static const struct meaning {
    const char *prefix;
    enum refusal_kind kind;
    const char *remedy;
} meanings[] = {
    {"WRONGPASS", REFUSAL_DENIED, CHECK_PASSWORD},
    {"NOAUTH", REFUSAL_DENIED, CHECK_PASSWORD},
    {"NOPERM", REFUSAL_DENIED, CHECK_RIGHTS},
    {"ERR The user executing the script", REFUSAL_DENIED, CHECK_RIGHTS},
    {"ERR ACL failure", REFUSAL_DENIED, CHECK_RIGHTS},
    {"READONLY", REFUSAL_DEMOTED, ""},
    {"MASTERDOWN", REFUSAL_DEMOTED, ""},
    {"ERR", REFUSAL_LASTING, ""},
    {"WRONGTYPE", REFUSAL_LASTING, ""},
    {"", REFUSAL_PASSING, ""},
};

struct refusal refusal_read(const char *reply)
{
    const struct meaning *meaning = meanings;
    while (!g_str_has_prefix(reply, meaning->prefix)) {
        meaning++;
    }
    /* Redis quotes the words of a command that it does not know, and AUTH's hold the password. */
    const char *end = strstr(reply, ", with args") ?: reply + strlen(reply);
    struct refusal refusal = {.kind = meaning->kind};
    g_snprintf(refusal.text, sizeof refusal.text, "%.*s%s", (int)MIN(end - reply, 400), reply,
               meaning->remedy);
    return refusal;
}
