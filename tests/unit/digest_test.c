#include "lib/base/cleanup.h"
#include "lib/digest/digest.h"
#include "tests/unit/expect.h"

TEST(sha256_gives_the_values_of_fips_180)
{
    assert_string_equal(digest_to_hex(digest_of(NULL, 0)).text,
                        "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
    assert_string_equal(digest_to_hex(digest_of("abc", 3)).text,
                        "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

TEST(hmac_agrees_with_glib_for_keys_of_every_length)
{
    g_autofree char *key = noise_new(200);
    for (size_t size = 0; size <= 200; size++) {
        g_autofree char *wanted =
            g_compute_hmac_for_string(G_CHECKSUM_SHA256, (guchar *)key, size, "data", 4);
        assert_string_equal(digest_to_hex(digest_hmac(size ? key : NULL, size, "data", 4)).text,
                            wanted);
    }
}

TEST(a_hasher_gives_the_same_digest_wherever_the_bytes_are_cut)
{
    g_autofree char *data = noise_new(300);
    CLEANUP(hasher_drop) struct hasher *hasher = hasher_new();
    for (size_t cut = 0; cut <= 300; cut++) {
        hasher_add(hasher, data, cut);
        hasher_add(hasher, data + cut, 300 - cut);
        assert_true(digest_equal(hasher_finish(hasher), digest_of(data, 300)));
    }
}

TEST(digests_that_differ_in_any_byte_are_not_equal)
{
    for (size_t i = 0; i < DIGEST_BYTES; i++) {
        struct digest other = {0};
        other.bytes[i] = 1;
        assert_false(digest_equal((struct digest){0}, other));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sha256_gives_the_values_of_fips_180),
        cmocka_unit_test(hmac_agrees_with_glib_for_keys_of_every_length),
        cmocka_unit_test(a_hasher_gives_the_same_digest_wherever_the_bytes_are_cut),
        cmocka_unit_test(digests_that_differ_in_any_byte_are_not_equal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
