#include "lib/base/cleanup.h"
#include "schemas/job.h"
#include "tests/unit/expect.h"

static struct job *job_with(const char *fields, struct error *err)
{
    g_autofree char *text = g_strconcat("command: x\n", fields, NULL);
    json_auto_t *document = document_from_yaml(text, strlen(text), err);
    assert_non_null(document);
    return job_read(document, TYPING_LOOSE, err);
}

TEST(pauses_double_up_to_their_cap_and_stay_in_their_upper_half)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(3);
    for (int round = 0; round < 2000; round++) {
        struct retry retry = {true, 100, g_rand_int_range(random, 1, 100000),
                              .max_backoff_ms = g_rand_int_range(random, 1, INT32_MAX)};
        int64_t most = MIN(retry.backoff_ms, retry.max_backoff_ms);
        for (int failures = 0; failures < 99; failures++) {
            int64_t pause = retry_pause_ms(&retry, failures, REASON_EXIT, 1, g_rand_double(random));
            assert_in_range(pause, most / 2, most);
            most = MIN(2 * most, retry.max_backoff_ms);
        }
        assert_int_equal(retry_pause_ms(&retry, 99, REASON_EXIT, 1, 0), -1);
    }
}

TEST(only_the_listed_failures_are_retried)
{
    struct error err;
    CLEANUP(job_drop) struct job *job = job_with("retry: {when: [timeout, 75], backoff: 1h}", &err);
    assert_ok(job);
    assert_int_equal(retry_pause_ms(&job->retry, 0, REASON_TIMEOUT, FIELD_NONE, 1), HOUR_MS);
    assert_int_equal(retry_pause_ms(&job->retry, 1, REASON_EXIT, 75, 1), HOUR_MS);
    assert_int_equal(retry_pause_ms(&job->retry, 0, REASON_EXIT, 11, 1), -1);
    assert_int_equal(retry_pause_ms(&job->retry, 0, REASON_NONE, 0, 1), -1);
    assert_int_equal(retry_pause_ms(&(struct retry){0}, 0, REASON_EXIT, 1, 1), -1);
}

TEST(two_spellings_pack_to_the_same_bytes_and_read_back)
{
    static const char *const pairs[][2] = {
        {"retry: {when: [75, timeout, 75]}", "retry: {when: [timeout, 75], attempts: 3}"},
        {"retry: {when: 200}", "retry: {when: [200]}"},
        {"concurrency: {key: a, rate: 10/s}", "concurrency: {key: a, rate: 10 / 1000ms}"},
        {"run_at: 2027-03-14T08:00:00+01:00", "run_at: 2027-03-14 07:00:00Z"},
        {"delay: 0s\nat_most_once: no", ""},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++) {
        struct error err;
        CLEANUP(job_drop) struct job *one = job_with(pairs[i][0], &err);
        CLEANUP(job_drop) struct job *other = job_with(pairs[i][1], &err);
        assert_ok(one && other);
        g_autoptr(GBytes) packed = job_pack(one, &err);
        CLEANUP(job_drop)
        struct job *back =
            job_unpack(g_bytes_get_data(packed, NULL), g_bytes_get_size(packed), &err);
        assert_ok(back);
        g_autoptr(GBytes) others = job_pack(other, &err);
        g_autoptr(GBytes) again = job_pack(back, &err);
        assert_true(g_bytes_equal(packed, others) && g_bytes_equal(packed, again));
    }
}

TEST(a_bad_rule_is_named)
{
    static const char *const cases[][3] = {
        {"retry: {when: [timout]}", "retry.when[0]", "\"timeout\""},
        {"retry: {when: [0]}", "retry.when[0]", "1 to 255"},
        {"retry: {when: []}", "retry.when", "is empty"},
        {"retry: 3", "retry", "a mapping"},
        {"retry: {}\nat_most_once: true", "retry", "at_most_once"},
        {"run_at: 2027-03-14T07:00:00", "run_at", "with its offset"},
        {"run_at: 2027-03-14T07:00:00Z\ndelay: 1s", "run_at", "delay"},
        {"concurrency: {key: a}", "concurrency", "a limit, a rate or both"},
        {"concurrency: {key: a, rate: 10}", "concurrency.rate", "10/s"},
        {"concurrency: {key: a, rate: ''}", "concurrency.rate", "10/s"},
        {"concurrency: {key: a, rate: 1/2d}", "concurrency.rate", "up to a day"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct error err;
        assert_fails(job_with(cases[i][0], &err), ERROR_INVALID, cases[i][2]);
        assert_string_equal(err.field, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pauses_double_up_to_their_cap_and_stay_in_their_upper_half),
        cmocka_unit_test(only_the_listed_failures_are_retried),
        cmocka_unit_test(two_spellings_pack_to_the_same_bytes_and_read_back),
        cmocka_unit_test(a_bad_rule_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
