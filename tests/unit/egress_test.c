/* What users may write of URLs, buckets and webhooks, and where the fleet finds itself. */
#include <arpa/inet.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>

#include "lib/base/cleanup.h"
#include "schemas/project.h"
#include "state/surroundings.h"
#include "tests/unit/expect.h"

static struct error err;

static bool is_source(const char *url)
{
    json_auto_t *value = json_string(url);
    return field_source_url.read(NULL, value, TYPING_STRICT, &(const char *){0}, &err);
}

TEST(a_url_is_taken_or_refused_with_the_cause)
{
    const char *good[] = {"https://example.com",   "HTTP://u:p%40@example.com.:8080/a b?c#d",
                          "https://[2001:db8::1]", "http://192.0.2.1:80/",
                          "s3://bucket/a b/é?x",   "s3://bucket/folder/"};
    for (size_t i = 0; i < G_N_ELEMENTS(good); i++) {
        assert_ok(is_source(good[i]));
    }
    const char *bad[][2] = {
        {"example.com/a", "must start with"},
        {"file:///a", "must start with"},
        {"https://example.com/\r\n", "line break"},
        {" https://example.com", "space"},
        {"https:///a", "must name a host"},
        {"https://*.example.com", "must name a host"},
        {"https://0x7f000001/", "must name a host"},
        {"https://2001:db8::1/", "must name a host"},
        {"https://example.com:65536", "must name a host"},
        {"https://me:hunter2/x@example.com", "password"},
        {"s3://me:hunter2@bucket/a", "bucket's name"},
        {"s3://bucket", "must name a key"},
        {"s3://bucket//", "step"},
        {"s3://bucket/a/../b", "step"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++) {
        assert_fails(is_source(bad[i][0]), ERROR_INVALID, bad[i][1]);
        assert_null(strstr(err.message, "hunter2"));
    }
}

TEST(no_url_that_is_taken_shows_its_password_or_query)
{
    static const char *const pieces[] = {"a", "b.test", ":",  "@",     "/",
                                         "?", "#",      "80", "[::1]", "%"};
    g_autoptr(GRand) random = g_rand_new_with_seed(7);
    int taken = 0;
    for (int round = 0; round < 20000; round++) {
        g_autoptr(GString) url = g_string_new("https://me:hunter2@");
        for (int count = g_rand_int_range(random, 0, 6); count > 0; count--) {
            g_string_append(url, pieces[g_rand_int_range(random, 0, G_N_ELEMENTS(pieces))]);
        }
        g_autofree char *shown = url_redact(g_string_append(url, "?hunter2")->str);
        taken += is_source(url->str);
        assert_null(strstr(shown, "hunter2"));
    }
    assert_in_range(taken, 1000, 19000);
}

static bool is_bucket(const char *field, const char *value)
{
    json_auto_t *bucket = json_pack("{ss ss ss ss}", "name", "photos", "endpoint",
                                    "https://s3.test", "access_key", "A", "secret_key", "B");
    json_object_set_new(bucket, field, json_string(value));
    return table_read(&bucket_table, bucket, TYPING_STRICT, &(struct bucket){0}, &err);
}

TEST(a_bucket_is_checked_when_it_is_written)
{
    assert_ok(is_bucket("prefix", "a/b"));
    assert_fails(is_bucket("prefix", "/a"), ERROR_INVALID, "must be a folder");
    assert_fails(is_bucket("endpoint", "https://s3.test/photos"), ERROR_INVALID, "must look like");
    assert_fails(is_bucket("secret_key", "wJalr/K7MDENG"), ERROR_INVALID, "a secret's name");
    assert_null(strstr(err.message, "wJalr"));
}

/* Nothing connects to Redis or the store here; Kafka is the tests' own, and is asked for brokers.
 */
TEST(the_fleets_services_are_found)
{
    const char *broker = g_getenv("MAYFLY_TEST_KAFKA_BROKERS");
    assert_non_null(broker);
    struct settings settings = {.kafka.brokers = broker,
                                .redis.url = "redis://:secret@192.0.2.1/3",
                                .s3.endpoint = "https://[2001:db8::2]"};
    json_auto_t *wide = json_pack("[s]", "127.0.0.0/8");
    struct event_base *base = event_base_new();
    for (int shared = 0; shared <= 1; shared++) {
        settings.s3.shared = shared;
        struct surroundings *surroundings = surroundings_new(base, &settings, &err);
        g_autofree struct guard *guard = surroundings_guard(surroundings, wide);
        surroundings_free(surroundings);
        const struct {
            const char *place;
            bool passes;
        } rows[] = {{broker, false},
                    {"127.0.0.1:1", true},
                    {"192.0.2.1:6379", false},
                    {"192.0.2.1:443", true},
                    {"[2001:db8::2]:443", shared}};
        for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
            struct destination to;
            assert_ok(destination_parse(rows[i].place, &to, &err));
            assert_int_equal(guard_check(guard, NULL, &to.address, to.port, &err), rows[i].passes);
        }
    }
    event_base_free(base);
}

static void set_address(const char *label, const char *text)
{
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = inet_addr(text)};
    struct ifreq request = {0};
    g_strlcpy(request.ifr_name, label, sizeof request.ifr_name);
    memcpy(&request.ifr_addr, &address, sizeof address);
    assert_int_equal(ioctl(fd, SIOCSIFADDR, &request), 0);
}

static bool is_open(const struct surroundings *surroundings, const char *place)
{
    g_autofree struct guard *guard = surroundings_guard(surroundings, NULL);
    struct destination to;
    assert_ok(destination_parse(place, &to, &err));
    return guard_check(guard, NULL, &to.address, to.port, &err);
}

static void on_changed(void *base)
{
    event_base_loopbreak(base);
}

/* It comes last, since it leaves the process in a network namespace of its own. */
TEST(the_hosts_addresses_are_kept_current)
{
    assert_int_equal(unshare(CLONE_NEWNET), 0);
    set_address("lo:1", "192.0.2.1");
    struct event_base *base = event_base_new();
    struct settings settings = {0};
    struct surroundings *surroundings = surroundings_new(base, &settings, &err);
    assert_false(is_open(surroundings, "192.0.2.1:80"));
    assert_ok(is_open(surroundings, "198.51.100.1:80"));
    set_address("lo:2", "198.51.100.1");
    surroundings_watch(surroundings, on_changed, base);
    event_base_dispatch(base);
    assert_false(is_open(surroundings, "198.51.100.1:80"));
    surroundings_free(surroundings);
    event_base_free(base);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_url_is_taken_or_refused_with_the_cause),
        cmocka_unit_test(no_url_that_is_taken_shows_its_password_or_query),
        cmocka_unit_test(a_bucket_is_checked_when_it_is_written),
        cmocka_unit_test(the_fleets_services_are_found),
        cmocka_unit_test(the_hosts_addresses_are_kept_current),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
