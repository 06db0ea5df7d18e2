#include "lib/base/cleanup.h"
#include "lib/http/envelope.h"
#include "schemas/key.h"
#include "tests/unit/expect.h"

#define ROUNDS 500

static char *random_text(GRand *chance, gint32 first, gint32 last)
{
    GString *text = g_string_new(NULL);
    for (gint32 left = g_rand_int_range(chance, 1, 300); left > 0; left--) {
        g_string_append_unichar(text, (gunichar)g_rand_int_range(chance, first, last + 1));
    }
    return g_string_free(text, false);
}

TEST(envelopes_read_back_the_same_and_not_once_they_are_cut_short)
{
    g_autoptr(GRand) chance = g_rand_new_with_seed(1);
    for (int i = 0; i < ROUNDS; i++) {
        g_autofree char *text = random_text(chance, 1, 0x2000);
        json_auto_t *message = json_pack("{ss}", "text", text);
        CLEANUP(buffer_clear) struct buffer out = {0};
        envelope_put(&out, ENVELOPE_MESSAGE, json_incref(message));
        struct cursor in = {buffer_bytes(&out), .left = buffer_size(&out)};
        struct error err;
        size_t size = 0;
        assert_true(envelope_read_head(&in, NULL, &size, &err));
        assert_int_equal(size, in.left);
        json_auto_t *again = document_from_json((const char *)in.next, in.left, &err);
        assert_true(json_equal(message, again));
        in = (struct cursor){buffer_bytes(&out), .left = (size_t)i % ENVELOPE_HEAD_BYTES};
        assert_false(envelope_read_head(&in, NULL, &size, &err));
    }
}

TEST(any_key_comes_back_from_its_form_for_e2b)
{
    g_autoptr(GRand) chance = g_rand_new_with_seed(2);
    for (int i = 0; i < ROUNDS; i++) {
        g_autofree char *key = random_text(chance, '!', '~');
        g_autofree char *form = key_to_e2b(key);
        g_autofree char *again = key_from_e2b(form);
        assert_true(g_regex_match_simple("^e2b_[0-9a-f]+$", form, 0, 0));
        assert_string_equal(again, key);
    }
}

TEST(a_key_that_only_looks_like_that_form_is_left_as_it_is)
{
    static const char *const keys[] = {"e2b_616", "e2b_6100", "e2b_61ff", "e2b_key", "mf_a.b.c"};
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        g_autofree char *key = key_from_e2b(keys[i]);
        assert_string_equal(key, keys[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(envelopes_read_back_the_same_and_not_once_they_are_cut_short),
        cmocka_unit_test(any_key_comes_back_from_its_form_for_e2b),
        cmocka_unit_test(a_key_that_only_looks_like_that_form_is_left_as_it_is),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
