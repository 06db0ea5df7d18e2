#include "lib/base/cleanup.h"
#include "lib/http/envelope.h"
#include "tests/unit/expect.h"
#include "worker/runtimes/e2b/events.h"
#include "worker/runtimes/e2b/refusals.h"

#define ROUNDS 100

static size_t some_of(GRand *chance, const struct buffer *buffer)
{
    size_t size = (size_t)g_rand_int_range(chance, 1, 700);
    return MIN(size, buffer_size(buffer));
}

static void send_usage(struct channel *channel, int64_t cpu_ns)
{
    CLEANUP(buffer_clear) struct buffer payload = {0};
    usage_message_encode(&(struct usage_message){cpu_ns, MIB, true}, &payload);
    channel_send(channel, FRAME_USAGE, 0, buffer_bytes(&payload), buffer_size(&payload));
}

/* Consumes `output`. */
static void wrap_in_events(GRand *chance, struct buffer *output, struct buffer *stream)
{
    envelope_put(stream, ENVELOPE_MESSAGE, json_pack("{s{s{si}}}", "event", "start", "pid", 7));
    for (size_t size; (size = some_of(chance, output)) > 0; buffer_consume(output, size)) {
        g_autofree char *text = g_base64_encode(buffer_bytes(output), size);
        envelope_put(stream, ENVELOPE_MESSAGE,
                     json_pack("{s{s{ss}}}", "event", "data", "stdout", text));
        envelope_put(stream, ENVELOPE_MESSAGE, json_pack("{s{s{}}}", "event", "keepalive"));
    }
}

TEST(frames_come_through_however_they_are_cut_and_usage_stays_behind)
{
    g_autoptr(GRand) chance = g_rand_new_with_seed(1);
    for (int round = 0; round < ROUNDS; round++) {
        CLEANUP(channel_clear) struct channel init = {.fd = -1};
        CLEANUP(channel_clear) struct channel expected = {.fd = -1};
        int64_t cpu_ns = 0;
        for (uint32_t i = 0; i < 20; i++) {
            g_autofree char *text = g_strnfill(g_rand_int(chance) % 2000, (char)('a' + i));
            send_usage(&init, cpu_ns = g_rand_int(chance));
            channel_send(&init, FRAME_DATA, i, text, strlen(text));
            channel_send(&expected, FRAME_DATA, i, text, strlen(text));
        }
        CLEANUP(buffer_clear) struct buffer stream = {0};
        wrap_in_events(chance, &init.unsent, &stream);
        CLEANUP(events_clear) struct events events = EVENTS_NONE;
        struct error err;
        for (size_t size; (size = some_of(chance, &stream)) > 0; buffer_consume(&stream, size)) {
            assert_true(events_feed(&events, buffer_bytes(&stream), size, &err));
        }
        assert_int_equal(events.usage.cpu_ns, cpu_ns);
        assert_int_equal(buffer_size(&events.channel.unsent), buffer_size(&expected.unsent));
        assert_memory_equal(buffer_bytes(&events.channel.unsent), buffer_bytes(&expected.unsent),
                            buffer_size(&expected.unsent));
    }
}

TEST(a_sandbox_on_other_terms_than_were_asked_for_is_refused)
{
    const struct rental_terms wanted = {1, 512, 1024, false};
    const struct {
        struct rental_terms given;
        const char *field, *remedy;
    } cases[] = {
        {{2, 512, 1024, false}, "limits.cpu", "ask for 2"},
        {{1, 2048, 1024, false}, "limits.memory", "ask for 2GiB"},
        {{1, 512, 1000, false}, "limits.disk", "ask for 1000MiB"},
        {{1, 512, 1024, true}, "network", "ask for internet"},
    };
    struct error err;
    assert_true(refusals_check_terms(&wanted, &wanted, &err));
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        assert_false(refusals_check_terms(&wanted, &cases[i].given, &err));
        assert_string_equal(err.field, cases[i].field);
        assert_contains(err.message, cases[i].remedy);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_come_through_however_they_are_cut_and_usage_stays_behind),
        cmocka_unit_test(a_sandbox_on_other_terms_than_were_asked_for_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
