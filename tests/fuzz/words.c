/* Parsers of one short text: quantities, addresses, URLs, and the names of topics and objects. */
#include <inttypes.h>
#include <string.h>

#include "lib/base/units.h"
#include "lib/http/server.h"
#include "lib/net/destination.h"
#include "lib/redis/address.h"
#include "lib/redis/refusal.h"
#include "schemas/url.h"
#include "state/objects.h"
#include "state/topics.h"
#include "tests/fuzz/fuzz.h"

static void check_quantity(const char *text, typeof(units_parse_size) *parse,
                           typeof(units_format_size) *format)
{
    struct error err;
    int64_t amount, again;
    if (parse(text, &amount, &err)) {
        REQUIRE(amount >= 0 && parse(format(amount).text, &again, &err) && again == amount);
    } else {
        fuzz_check_error(&err);
    }
}

void fuzz_units(struct cursor in)
{
    g_autofree char *text = fuzz_take_text(&in, '\n');
    check_quantity(text, units_parse_size, units_format_size);
    check_quantity(text, units_parse_duration, units_format_duration);
}

void fuzz_http_range(struct cursor in)
{
    g_autofree char *header = fuzz_take_text(&in, '\n');
    static const int64_t sizes[] = {0, 1, 1000, INT64_MAX};
    for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
        struct http_range range = http_range_parse(header, sizes[i]);
        REQUIRE(range.offset >= 0 && range.length >= 0 && range.length <= sizes[i] - range.offset);
        REQUIRE(range.kind != HTTP_RANGE_WHOLE || range.length == sizes[i]);
        if (range.kind == HTTP_RANGE_PART) {
            g_autofree char *expected =
                g_strdup_printf("bytes %" PRId64 "-%" PRId64 "/%" PRId64, range.offset,
                                range.offset + range.length - 1, sizes[i]);
            REQUIRE(range.length > 0 && g_str_equal(range.content_range, expected));
        }
    }
}

/* An address, and an error reply. */
void fuzz_redis(struct cursor in)
{
    g_autofree char *url = fuzz_take_text(&in, '\n');
    CLEANUP(redis_address_clear) struct redis_address address = {0};
    struct error err;
    if (redis_address_parse(&address, url, &err)) {
        REQUIRE(address.name && address.database >= 0);
        REQUIRE(address.host
                    ? address.port > 0 && address.port <= UINT16_MAX
                    : memchr(address.local.sun_path, 0, sizeof address.local.sun_path) != NULL);
    } else {
        fuzz_check_error(&err);
    }
    g_autofree char *reply = fuzz_take_text(&in, '\n');
    struct refusal refusal = refusal_read(reply);
    REQUIRE(memchr(refusal.text, 0, sizeof refusal.text));
}

/* Covering is an order: each covers itself, and what its own covers. */
void fuzz_destination(struct cursor in)
{
    struct destination three[3];
    for (size_t i = 0; i < G_N_ELEMENTS(three); i++) {
        g_autofree char *text = fuzz_take_text(&in, '\n');
        struct error err;
        if (!destination_parse(text, &three[i], &err)) {
            fuzz_check_error(&err);
            return;
        }
        REQUIRE(three[i].prefix_bits <= 128 && strlen(three[i].name) <= HOST_NAME_LONGEST);
        REQUIRE(destination_covers(&three[i], &three[i]));
    }
    REQUIRE(!destination_covers(&three[0], &three[1]) ||
            !destination_covers(&three[1], &three[2]) || destination_covers(&three[0], &three[2]));
}

void fuzz_url(struct cursor in)
{
    g_autofree char *text = fuzz_take_text(&in, '\n');
    json_auto_t *value = json_string(text);
    const char *url = NULL;
    struct error err;
    if (!value) {
        return;
    }
    if (!field_source_url.read(&(struct field){0}, value, TYPING_STRICT, &url, &err)) {
        fuzz_check_error(&err);
        return;
    }
    g_autofree char *redacted = url_redact(url);
    if (url_is_s3(url)) {
        struct s3_url parsed;
        REQUIRE(s3_url_parse(url, &parsed, &err) && g_str_has_suffix(url, parsed.key));
        REQUIRE(text_rule_check(&bucket_name_rule, parsed.bucket, strlen(parsed.bucket), &err));
    } else {
        REQUIRE(!strpbrk(url, "\r\n") && !strchr(redacted, '?'));
    }
}

/* A name that is understood is the one that would be made from what was understood. */
void fuzz_names(struct cursor in)
{
    g_autofree char *name = fuzz_take_text(&in, '\n');
    struct attempt attempt;
    g_auto(GStrv) steps = attempt_key_read(name, &attempt);
    if (steps) {
        g_autofree char *folder = attempts_folder(attempt.project);
        REQUIRE(g_str_has_prefix(name, folder) && strstr(name, attempt.token));
    }
    struct strand strand;
    struct error err;
    if (topic_kind("mayfly", name) != TOPIC_OF_JOBS) {
        return;
    }
    if (topic_strand(name, &strand, &err)) {
        g_autofree char *project = topic_project(name);
        g_autofree char *again = topic_of_jobs("mayfly", project, strand.queue, strand.priority);
        REQUIRE(g_str_equal(again, name));
    } else {
        fuzz_check_error(&err);
        REQUIRE(*strand.queue);
    }
}
