/* Looking into topics and trimming them, on the Kafka that MAYFLY_TEST_KAFKA_BROKERS names. */
#include <netinet/in.h>

#include "lib/base/cleanup.h"
#include "lib/base/clock.h"
#include "lib/base/id.h"
#include "lib/base/units.h"
#include "lib/kafka/admin.h"
#include "lib/kafka/producer.h"
#include "tests/unit/expect.h"

static void on_sent(void *base, const struct error *err)
{
    assert_string_equal(err ? err->message : "", "");
    event_base_loopbreak(base);
}

/* Sends one message for each word, which is its header. */
static void produce(const struct kafka_settings *settings, const char *topic, const char *words)
{
    struct error err;
    struct event_base *base = event_base_new();
    struct kafka_producer *producer = kafka_producer_new(base, settings, &err);
    assert_ok(producer);
    g_autoptr(GBytes) value = g_bytes_new_static("x", 1);
    g_auto(GStrv) headers = g_strsplit(words, " ", -1);
    for (char **header = headers; *header; header++) {
        struct kafka_message message = {
            .topic = topic, .value = value, .headers = {{"word", *header}}};
        kafka_send(producer, &message, 1, on_sent, base);
        event_base_dispatch(base);
    }
    kafka_producer_free(producer);
    event_base_free(base);
}

static bool collect(void *text, const char *value, struct error *err)
{
    (void)err;
    g_string_append(text, value ?: "-");
    return true;
}

static void assert_holds(struct kafka_admin *admin, const struct kafka_span *span, const char *all)
{
    struct error err;
    g_autoptr(GString) text = g_string_new("");
    assert_ok(kafka_admin_read(admin, span, "word", collect, text, &err));
    assert_string_equal(text->str, all);
}

TEST(a_topic_is_measured_read_and_trimmed_by_time)
{
    struct error err;
    struct kafka_settings settings = {.brokers = g_getenv("MAYFLY_TEST_KAFKA_BROKERS"),
                                      .partitions = 1};
    assert_non_null(settings.brokers);
    struct id topic = id_new();
    produce(&settings, topic.text, "a b");
    int64_t middle_ms = clock_wall_ms();
    produce(&settings, topic.text, "c d");

    atomic_bool is_stopping = false;
    CLEANUP(kafka_admin_drop)
    struct kafka_admin *admin = kafka_admin_new(&settings, &is_stopping, &err);
    g_autoptr(GArray) spans = kafka_admin_list(admin, topic.text, &err);
    assert_ok(spans);
    assert_int_equal(spans->len, 1);
    struct kafka_span *span = (void *)spans->data;
    struct kafka_span whole = *span;
    assert_holds(admin, span, "abcd");

    int64_t offset, time_ms;
    assert_ok(kafka_admin_offset_at(admin, span, middle_ms, &offset, &err));
    assert_ok(kafka_admin_trim(admin, span, offset, &err));
    assert_ok(kafka_admin_trim(admin, span, -1, &err));
    assert_holds(admin, span, "cd");
    assert_holds(admin, &whole, "cd");
    assert_ok(kafka_admin_first_time(admin, span, &time_ms, &err));
    assert_in_range(time_ms, middle_ms, clock_wall_ms());

    assert_ok(kafka_admin_offset_at(admin, span, middle_ms + DAY_MS, &offset, &err));
    assert_ok(kafka_admin_trim(admin, span, offset, &err));
    assert_holds(admin, &whole, "");
    assert_ok(kafka_admin_first_time(admin, span, &time_ms, &err));
    assert_int_equal(time_ms, INT64_MAX);
}

TEST(a_broker_that_is_down_does_not_hold_up_a_stop)
{
    struct error err;
    AUTO_CLOSE int deaf = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    assert_int_equal(bind(deaf, (void *)&address, sizeof address), 0);
    assert_int_equal(getsockname(deaf, (void *)&address, &(socklen_t){sizeof address}), 0);
    g_autofree char *brokers = g_strdup_printf("127.0.0.1:%d", ntohs(address.sin_port));
    struct kafka_settings settings = {.brokers = brokers};
    atomic_bool is_stopping = true;
    CLEANUP(kafka_admin_drop)
    struct kafka_admin *admin = kafka_admin_new(&settings, &is_stopping, &err);
    int64_t start_ms = clock_boot_ms();
    assert_fails(kafka_admin_list(admin, "", &err), ERROR_UNAVAILABLE, "list topics");
    assert_in_range(clock_boot_ms() - start_ms, 0, 5 * SECOND_MS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_topic_is_measured_read_and_trimmed_by_time),
        cmocka_unit_test(a_broker_that_is_down_does_not_hold_up_a_stop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
