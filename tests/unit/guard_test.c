/* The decision alone: nothing here opens a socket. */
#include "lib/net/guard.h"

#include "tests/unit/expect.h"

static struct error err;

static struct destination parse(const char *text)
{
    struct destination destination;
    assert_ok(destination_parse(text, &destination, &err));
    return destination;
}

static bool passes(const struct guard *guard, const char *name, const char *text)
{
    struct destination target = parse(text);
    return guard_check(guard, name, &target.address, target.port, &err);
}

#define LIST(...)                                                                                \
    {                                                                                            \
        (struct destination[]){__VA_ARGS__}, G_N_ELEMENTS(((struct destination[]){__VA_ARGS__})) \
    }

TEST(what_is_not_public_is_refused_in_every_spelling)
{
    g_auto(GStrv) refused = g_strsplit(
        "0.0.0.0 0.255.255.255 10.0.0.0 10.255.255.255 100.64.0.0 100.127.255.255 127.0.0.1 "
        "127.255.255.255 168.63.129.16 169.254.0.0 169.254.255.255 172.16.0.0 172.31.255.255 "
        "192.0.0.192 192.88.99.1 192.168.0.0 192.168.255.255 198.18.0.0 198.19.255.255 224.0.0.1 "
        "239.255.255.255 240.0.0.0 255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:127.0.0.1 "
        "::ffff:0:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b::127.0.0.1 64:ff9b:1::1 100::1 2001::1 "
        "2002:7f00:1:: 2002:a00:1::1 5f00::1 fc00::1 fd00::254 fe80::1 fec0::1 ff02::1",
        " ", -1);
    for (char **text = refused; *text; text++) {
        assert_fails(passes(&(struct guard){0}, NULL, *text), ERROR_FORBIDDEN, "`allow_private`");
    }
}

TEST(the_neighbours_of_each_range_are_public)
{
    g_auto(GStrv) open = g_strsplit(
        "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 128.0.0.0 "
        "169.253.255.255 169.255.0.0 172.15.255.255 172.32.0.0 192.0.1.0 192.0.2.1 192.167.255.255 "
        "192.169.0.0 198.17.255.255 198.20.0.0 198.51.100.1 203.0.113.1 223.255.255.255 "
        "::ffff:192.0.2.1 64:ff9b::192.0.2.1 2001:200:: 2001:db8::1 2003:: 3fff::1",
        " ", -1);
    for (char **text = open; *text; text++) {
        assert_ok(passes(&(struct guard){0}, NULL, *text));
    }
}

TEST(allow_private_opens_just_what_it_names)
{
    struct guard guard = {.allowed = LIST(parse("10.1.0.0/16"), parse("127.0.0.1:8080"),
                                          parse("db.internal:5432"), parse("*.corp.test"))};
    assert_ok(passes(&guard, NULL, "10.1.2.3:22"));
    assert_ok(passes(&guard, "any.test", "127.0.0.1:8080"));
    assert_ok(passes(&guard, "DB.internal.", "10.9.9.9:5432"));
    assert_ok(passes(&guard, "a.corp.test", "[fd00::1]:443"));
    assert_fails(passes(&guard, NULL, "10.2.0.0:22"), ERROR_FORBIDDEN, "10.2.0.0:22 is a private");
    assert_fails(passes(&guard, NULL, "[::1]:8080"), ERROR_FORBIDDEN, "[::1]:8080 is a loopback");
    assert_false(passes(&guard, NULL, "127.0.0.1:8081"));
    assert_false(passes(&guard, NULL, "127.0.0.1"));
    assert_false(passes(&guard, "corp.test", "10.9.9.9:443"));
    assert_false(passes(&guard, "*.corp.test", "10.9.9.9:443"));
    assert_false(passes(&guard, "10.1.2.3", "10.9.9.9:443"));
    assert_fails(passes(&guard, "db.internal", "10.9.9.9:22"), ERROR_FORBIDDEN, "db.internal:22");
    assert_null(strstr(err.message, "10.9.9.9"));
}

TEST(the_fleet_is_private_at_public_addresses_too)
{
    struct guard guard = {.own = LIST(parse("192.0.2.1"), parse("192.0.2.2:9000")),
                          .services = LIST(parse("192.0.2.3:6379"))};
    assert_fails(passes(&guard, NULL, "192.0.2.1:80"), ERROR_FORBIDDEN, "the fleet's own");
    assert_false(passes(&guard, NULL, "[64:ff9b::192.0.2.1]:80"));
    assert_false(passes(&guard, NULL, "192.0.2.2:9000"));
    assert_false(passes(&guard, NULL, "192.0.2.3:6379"));
    assert_false(passes(&guard, NULL, "192.0.2.3"));
    assert_ok(passes(&guard, NULL, "192.0.2.2:443"));
    assert_ok(passes(&guard, NULL, "192.0.2.3:443"));
}

TEST(only_its_port_opens_a_service)
{
    struct guard guard = {
        .allowed = LIST(parse("10.0.0.0/8"), parse("redis.test"), parse("10.0.0.4:9092")),
        .own = LIST(parse("10.0.0.2:9000")),
        .services = LIST(parse("10.0.0.3:6379"), parse("10.0.0.4:9092"))};
    assert_ok(passes(&guard, NULL, "10.0.0.2:9000"));
    assert_ok(passes(&guard, NULL, "10.0.0.3:80"));
    assert_ok(passes(&guard, NULL, "10.0.0.4:9092"));
    assert_fails(passes(&guard, "redis.test", "10.0.0.3:6379"), ERROR_FORBIDDEN, "fleet service");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_not_public_is_refused_in_every_spelling),
        cmocka_unit_test(the_neighbours_of_each_range_are_public),
        cmocka_unit_test(allow_private_opens_just_what_it_names),
        cmocka_unit_test(the_fleet_is_private_at_public_addresses_too),
        cmocka_unit_test(only_its_port_opens_a_service),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
