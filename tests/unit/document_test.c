#include "schemas/document.h"
#include "tests/unit/expect.h"

/* A literal and its size, NULs included. */
#define BYTES(literal) literal, sizeof(literal) - 1

static json_t *random_text(GRand *random)
{
    static const char *const pieces[] = {"a", "é", "😀", "\"", "\\", "\n", " ", ": ", "#", "null"};
    g_autoptr(GString) text = g_string_new("");
    for (int left = g_rand_int_range(random, 0, 1 << g_rand_int_range(random, 1, 9)); left;
         left--) {
        g_string_append(text, pieces[g_rand_int(random) % G_N_ELEMENTS(pieces)]);
    }
    return json_string(text->str);
}

static json_t *random_scalar(GRand *random)
{
    uint64_t bits = (uint64_t)g_rand_int(random) << 32 | g_rand_int(random);
    switch (g_rand_int_range(random, 0, 5)) {
    case 0:
        return json_null();
    case 1:
        return json_boolean(bits & 1);
    case 2:
        return json_integer((int64_t)bits >> g_rand_int_range(random, 0, 64));
    case 3:
        return json_real(g_rand_double_range(random, -1e9, 1e9));
    default:
        return random_text(random);
    }
}

static json_t *random_tree(GRand *random, int depth, json_t *(*leaf)(GRand *))
{
    if (depth == 0 || g_rand_int_range(random, 0, 3) == 0) {
        return leaf(random);
    }
    json_t *tree = g_rand_boolean(random) ? json_array() : json_object();
    for (int left = g_rand_int_range(random, 0, depth == 1 ? 20 : 4); left > 0; left--) {
        json_t *child = random_tree(random, depth - 1, leaf);
        if (json_is_array(tree)) {
            json_array_append_new(tree, child);
        } else {
            json_auto_t *key = random_text(random);
            json_object_set_new(tree, json_string_value(key), child);
        }
    }
    return tree;
}

static json_t *from_yaml(const char *text, struct error *err)
{
    return document_from_yaml(text, strlen(text), err);
}

static void assert_yaml_means(const char *yaml, const char *json)
{
    struct error err;
    json_auto_t *document = from_yaml(yaml, &err);
    assert_ok(document);
    g_autofree char *text = json_dumps(document, JSON_COMPACT | JSON_SORT_KEYS | JSON_ENCODE_ANY);
    assert_string_equal(g_strdelimit(text, "\"", '\''), json);
}

TEST(any_tree_survives_msgpack)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int i = 0; i < 1000; i++) {
        struct error err;
        json_auto_t *tree = random_tree(random, 4, random_scalar);
        g_autoptr(GBytes) packed = document_to_msgpack(tree);
        size_t size;
        const void *data = g_bytes_get_data(packed, &size);
        json_auto_t *back = document_from_msgpack(data, size, &err);
        assert_ok(back);
        assert_true(json_equal(tree, back));
        assert_fails(document_from_msgpack(data, g_rand_int(random) % size, &err), ERROR_INVALID,
                     "cut short");
    }
}

TEST(any_tree_of_text_reads_the_same_as_json_and_as_yaml)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    for (int i = 0; i < 300; i++) {
        struct error err;
        json_auto_t *tree = random_tree(random, 3, random_text);
        g_autofree char *text = json_dumps(tree, JSON_ENCODE_ANY | JSON_INDENT(2));
        json_auto_t *as_json = document_from_json(text, strlen(text), &err);
        json_auto_t *as_yaml = from_yaml(text, &err);
        assert_ok(as_json && as_yaml);
        assert_true(json_equal(tree, as_json) && json_equal(tree, as_yaml));
    }
}

static void assert_read_or_refused(json_t *(*read)(const char *, size_t, struct error *),
                                   GRand *random, const char *sound, size_t size)
{
    g_autofree char *damaged = g_memdup2(sound, size);
    for (int left = g_rand_int_range(random, 1, 4); left > 0; left--) {
        damaged[g_rand_int(random) % size] = (char)g_rand_int(random);
    }
    struct error err = {0};
    json_auto_t *document = read(damaged, size, &err);
    assert_true(document || (err.kind == ERROR_INVALID && err.message[0] != '\0'));
}

static json_t *from_msgpack(const char *data, size_t size, struct error *err)
{
    return document_from_msgpack(data, size, err);
}

TEST(damaged_input_is_read_or_refused_with_a_cause)
{
    static const char yaml[] = "a: &x {b: [1, 'two'], c: ~}\nd:\n  <<: *x\n  e: |\n    text\n";
    g_autoptr(GRand) random = g_rand_new_with_seed(3);
    for (int i = 0; i < 3000; i++) {
        json_auto_t *tree = random_tree(random, 2, random_scalar);
        g_autoptr(GBytes) packed = document_to_msgpack(tree);
        g_autofree char *json = json_dumps(tree, JSON_ENCODE_ANY);
        assert_read_or_refused(from_msgpack, random, g_bytes_get_data(packed, NULL),
                               g_bytes_get_size(packed));
        assert_read_or_refused(document_from_json, random, json, strlen(json));
        assert_read_or_refused(document_from_yaml, random, BYTES(yaml));
    }
}

TEST(equal_documents_pack_to_equal_bytes)
{
    json_auto_t *document = json_pack("{si si}", "b", 2, "a", 1);
    g_autoptr(GBytes) packed = document_to_msgpack(document);
    assert_bytes_equal(packed, BYTES("\x82\xa1\x61\x01\xa1\x62\x02"));
}

TEST(msgpack_that_json_could_not_hold_is_refused)
{
    struct error err;
    assert_fails(from_msgpack(BYTES("\xdd\xff\xff\xff\xff"), &err), ERROR_INVALID, "cut short");
    assert_fails(from_msgpack(BYTES("\x01\x01"), &err), ERROR_INVALID, "left over");
    assert_fails(from_msgpack(BYTES("\x81\x01\x01"), &err), ERROR_INVALID, "key is not text");
    assert_fails(from_msgpack(BYTES("\x82\xa1k\x01\xa1k\x02"), &err), ERROR_INVALID, "twice");
    assert_fails(from_msgpack(BYTES("\xd4\x01\x01"), &err), ERROR_INVALID, "extension");
    assert_fails(from_msgpack(BYTES("\xca\x7f\xc0\0\0"), &err), ERROR_INVALID, "finite");
    assert_fails(from_msgpack(BYTES("\xcf\x80\0\0\0\0\0\0\0"), &err), ERROR_INVALID, "too large");
    assert_fails(from_msgpack(BYTES("\x81\xa1k\x91\xa1\xff"), &err), ERROR_INVALID, "UTF-8");
    assert_string_equal(err.field, "k[0]");
}

TEST(json_skips_a_byte_order_mark_and_refuses_repeats_and_raw_nuls)
{
    struct error err;
    assert_true(json_is_true(document_from_json(BYTES("\xEF\xBB\xBFtrue"), &err)));
    assert_fails(document_from_json(NULL, 0, &err), ERROR_INVALID, "line 1");
    assert_fails(document_from_json(BYTES("{\"a\":1,\n\"a\":2}"), &err), ERROR_INVALID, "line 2");
    assert_fails(document_from_json(BYTES("[1\0]"), &err), ERROR_INVALID, "not valid JSON");
}

TEST(yaml_scalars_stay_as_they_were_typed)
{
    assert_yaml_means("[no, 010, 1.10, 'null', null, ~]", "['no','010','1.10','null',null,null]");
    assert_yaml_means("# nothing\n", "null");
    assert_yaml_means("---\na: b\n---\n", "{'a':'b'}");
}

TEST(a_yaml_merge_yields_to_keys_that_are_there)
{
    assert_yaml_means("- &x {a: 1, b: 2}\n- {b: 3, <<: *x}",
                      "[{'a':'1','b':'2'},{'a':'1','b':'3'}]");
}

TEST(a_yaml_mistake_is_given_with_its_line_and_a_remedy)
{
    struct error err;
    assert_fails(from_yaml("a: 1\na: 2", &err), ERROR_INVALID, "line 2: \"a\" appears twice");
    assert_fails(from_yaml("a:\n\tb: 1", &err), ERROR_INVALID, "not tabs");
    assert_fails(from_yaml("a: *all", &err), ERROR_INVALID, "in quotes");
    assert_fails(from_yaml("a: !x y", &err), ERROR_INVALID, "in quotes");
    assert_fails(from_yaml("a: 1\n---\nb: 2", &err), ERROR_INVALID, "second document");
    assert_fails(from_yaml("a: \xff", &err), ERROR_INVALID, "UTF-8");
}

TEST(yaml_aliases_cannot_multiply_a_document)
{
    struct error err;
    g_autoptr(GString) text = g_string_new("- &a0 x\n");
    for (int i = 0; i < 40; i++) {
        g_string_append_printf(text, "- &a%d [*a%d, *a%d]\n", i + 1, i, i);
    }
    assert_fails(from_yaml(text->str, &err), ERROR_INVALID, "aliases expand");
}

TEST(yaml_depth_is_bounded_also_through_aliases)
{
    struct error err;
    g_autofree char *brackets = g_strnfill(10000, '[');
    assert_fails(from_yaml(brackets, &err), ERROR_INVALID, "nested more than");
    g_autoptr(GString) text = g_string_new("- &a0 x\n");
    for (int i = 0; i < DOCUMENT_MAX_DEPTH - 2; i++) {
        g_string_append_printf(text, "- &a%d [*a%d]\n", i + 1, i);
    }
    json_auto_t *deepest = from_yaml(text->str, &err);
    assert_ok(deepest);
    g_string_append_printf(text, "- [*a%d]\n", DOCUMENT_MAX_DEPTH - 2);
    assert_fails(from_yaml(text->str, &err), ERROR_INVALID, "nested more than");
}

TEST(a_field_is_found_on_its_line_or_else_its_parents)
{
    static const char text[] = "limit: 1\nlimits:\n  cpu: 1\ncommand:\n  - a\n  - b\n";
    assert_int_equal(document_find_line(BYTES(text), "limits.cpu"), 3);
    assert_int_equal(document_find_line(BYTES(text), "limits.memory"), 2);
    assert_int_equal(document_find_line(BYTES(text), "command[1]"), 6);
    assert_int_equal(document_find_line(BYTES(text), "env"), 1);
    assert_int_equal(document_find_line(BYTES("{\n\t\"a\": 1,\n\t\"b\": 2\n}"), "b"), 3);
    assert_int_equal(document_find_line(BYTES("a.txt:\n  x: 1\na:\n  y: 2\n"), "a.txt.x"), 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_tree_survives_msgpack),
        cmocka_unit_test(any_tree_of_text_reads_the_same_as_json_and_as_yaml),
        cmocka_unit_test(damaged_input_is_read_or_refused_with_a_cause),
        cmocka_unit_test(equal_documents_pack_to_equal_bytes),
        cmocka_unit_test(msgpack_that_json_could_not_hold_is_refused),
        cmocka_unit_test(json_skips_a_byte_order_mark_and_refuses_repeats_and_raw_nuls),
        cmocka_unit_test(yaml_scalars_stay_as_they_were_typed),
        cmocka_unit_test(a_yaml_merge_yields_to_keys_that_are_there),
        cmocka_unit_test(a_yaml_mistake_is_given_with_its_line_and_a_remedy),
        cmocka_unit_test(yaml_aliases_cannot_multiply_a_document),
        cmocka_unit_test(yaml_depth_is_bounded_also_through_aliases),
        cmocka_unit_test(a_field_is_found_on_its_line_or_else_its_parents),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
