/* The values are those of the examples in AWS's S3 reference, for the Authorization header. */
#include "lib/blob/sigv4.h"
#include "tests/unit/expect.h"

static const struct sigv4_credentials credentials = {
    "AKIAIOSFODNN7EXAMPLE", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY", "us-east-1", NULL};

static void assert_signed(struct sigv4_request request, const char *body, const char *ending)
{
    request.host = "examplebucket.s3.amazonaws.com";
    request.payload = digest_of(body, strlen(body));
    request.wall_ms = INT64_C(1369353600000);
    g_auto(GStrv) headers = sigv4_sign(&request, &credentials);
    assert_contains(headers[g_strv_length(headers) - 1], ending);
    assert_true(g_strv_contains((const char *const *)headers, "x-amz-date: 20130524T000000Z"));
}

TEST(a_get_with_a_range_is_signed_as_published)
{
    const struct sigv4_pair headers[] = {{"Range", " bytes=0-9 "}, {0}};
    assert_signed((struct sigv4_request){"GET", .path = "/test.txt", .headers = headers}, "",
                  "authorization: AWS4-HMAC-SHA256 "
                  "Credential=AKIAIOSFODNN7EXAMPLE/20130524/us-east-1/s3/aws4_request,"
                  "SignedHeaders=host;range;x-amz-content-sha256;x-amz-date,"
                  "Signature=f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41");
}

TEST(a_put_is_signed_as_published)
{
    const struct sigv4_pair headers[] = {{"x-amz-storage-class", "REDUCED_REDUNDANCY"},
                                         {"Date", "Fri,   24 May 2013 00:00:00 GMT"},
                                         {0}};
    assert_signed((struct sigv4_request){"PUT", .path = "/test$file.text", .headers = headers},
                  "Welcome to Amazon S3.",
                  "98ad721746da40c64f1a55b78f14c238d841ea1380cd77a1b5971af0ece108bd");
}

TEST(a_parameter_without_a_value_is_signed_as_published)
{
    const struct sigv4_pair query[] = {{"lifecycle", ""}, {0}};
    assert_signed((struct sigv4_request){"GET", .path = "/", .query = query}, "",
                  "fea454ca298b7da1c68078a5d1bdbfbbe0d65c699e0f91ac7a200a0136783543");
}

TEST(an_unsorted_query_is_signed_as_published)
{
    const struct sigv4_pair query[] = {{"prefix", "J"}, {"max-keys", "2"}, {0}};
    assert_signed((struct sigv4_request){"GET", .path = "/", .query = query}, "",
                  "34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7");
}

TEST(a_target_escapes_all_but_unreserved_characters_and_sorts_by_name)
{
    const struct sigv4_pair query[] = {{"a-b", "/+="}, {"a", "2"}, {"a", "1"}, {0}};
    g_autofree char *target =
        sigv4_target(&(struct sigv4_request){.path = "/k=v/é *~_.-", .query = query});
    assert_string_equal(target, "/k%3Dv/%C3%A9%20%2A~_.-?a=1&a=2&a-b=%2F%2B%3D");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_get_with_a_range_is_signed_as_published),
        cmocka_unit_test(a_put_is_signed_as_published),
        cmocka_unit_test(a_parameter_without_a_value_is_signed_as_published),
        cmocka_unit_test(an_unsorted_query_is_signed_as_published),
        cmocka_unit_test(a_target_escapes_all_but_unreserved_characters_and_sorts_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
