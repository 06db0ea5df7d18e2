#include "schemas/event.h"
#include "tests/unit/expect.h"

static struct result succeeded(void)
{
    return (struct result){
        .summary = {"job-1", JOB_SUCCEEDED, REASON_NONE, .queue = "default", .created_ms = 1000},
        .outcome = {.signal = FIELD_NONE},
    };
}

/* Frees `text`. */
static json_t *parse(GString *text)
{
    struct error err;
    json_t *document = document_from_json(text->str, text->len, &err);
    g_string_free(text, TRUE);
    assert_ok(document);
    return document;
}

static const char *text_at(const json_t *document, const char *name)
{
    return json_string_value(json_object_get(document, name)) ?: "(not text)";
}

static void add_outputs(struct outcome *outcome, int count)
{
    outcome->outputs = json_array();
    outcome->offsets = json_array();
    for (int i = 0; i < count; i++) {
        g_autofree char *path = g_strdup_printf("file-%d", i);
        g_autofree char *sha256 = g_strnfill(64, 'a');
        struct output output = {path, i * GIB, sha256, .executable = i % 2};
        json_array_append_new(outcome->outputs, table_write(&output_table, &output, json_object()));
        json_array_append_new(outcome->offsets, json_integer(i * 512L));
    }
}

static json_t *store_and_load(const struct outcome *outcome, struct outcome *back)
{
    struct error err;
    g_autoptr(GBytes) packed = outcome_pack(outcome);
    json_t *document =
        outcome_unpack(g_bytes_get_data(packed, NULL), g_bytes_get_size(packed), back, &err);
    assert_ok(document);
    return document;
}

TEST(an_outcome_survives_storage)
{
    struct outcome outcome = {
        "killed", 9, {{{TIB, true}, {0, false}}}, .usage = {1, 2, TIB}, .value = "[1]"};
    add_outputs(&outcome, 4);
    struct outcome back;
    json_auto_t *document = store_and_load(&outcome, &back);
    json_decref(outcome.outputs);
    json_decref(outcome.offsets);
    assert_string_equal(back.message, "killed");
    assert_string_equal(back.value, "[1]");
    assert_int_equal(back.signal, 9);
    assert_true(back.logs.streams[LOG_STDOUT].cut && !back.logs.streams[LOG_STDERR].cut);
    assert_memory_equal(&back.usage, &outcome.usage, sizeof back.usage);

    struct output output;
    int64_t offset;
    assert_false(outcome_find_output(&back, "file", &output, &offset));
    assert_true(outcome_find_output(&back, "file-3", &output, &offset));
    assert_true(output.size == 3 * GIB && output.executable && offset == 3 * 512L);
}

TEST(a_message_that_is_not_utf8_is_mended_rather_than_lost)
{
    struct outcome back;
    json_auto_t *document = store_and_load(&(struct outcome){.message = "no file caf\xe9"}, &back);
    assert_contains(back.message, "no file caf\uFFFD");
}

TEST(no_bytes_are_an_empty_outcome_and_bad_ones_are_our_failure)
{
    struct error err;
    struct outcome outcome;
    json_auto_t *document = outcome_unpack(NULL, 0, &outcome, &err);
    assert_ok(document);
    assert_int_equal(outcome.signal, FIELD_NONE);
    assert_fails(outcome_unpack("\x81", 1, &outcome, &err), ERROR_SYSTEM, "unreadable");
}

TEST(a_jobs_own_value_reaches_the_client_unrounded)
{
    static const char value[] = "{\"n\":\r\n123456789012345678901234567890}\n";
    struct error err;
    struct result result = succeeded();
    g_autofree char *line = result_check_value(value, strlen(value), &err);
    result.outcome.value = line;
    g_autoptr(GString) text = result_format(&result, NULL);
    assert_contains(text->str, ",\"result\":{\"n\":  123456789012345678901234567890}}");
}

TEST(a_value_that_would_break_the_result_is_refused)
{
    struct error err;
    assert_fails(result_check_value("", 0, &err), ERROR_INVALID, "not valid JSON");
    assert_fails(result_check_value("1,\"id\":2", 8, &err), ERROR_INVALID, "not valid JSON");
    assert_fails(result_check_value("[1\0]", 4, &err), ERROR_INVALID, "not valid JSON");
    char deep[200];
    memset(deep, '[', 100);
    memset(deep + 100, ']', 100);
    assert_fails(result_check_value(deep, sizeof deep, &err), ERROR_INVALID, "nested");
}

TEST(any_bytes_in_a_log_make_a_valid_result)
{
    for (size_t size = 0; size < 300; size++) {
        g_autofree char *noise = noise_new(size);
        struct result result = succeeded();
        result.tails[LOG_STDERR] = (struct tail){noise, size};
        json_auto_t *document = parse(result_format(&result, NULL));
        assert_true(json_string_length(json_object_get(document, "stderr")) >= size);
    }
}

TEST(a_tail_starts_at_a_whole_character)
{
    struct result result = succeeded();
    result.tails[LOG_STDOUT] = (struct tail){&"€nd"[1], 4};
    result.outcome.logs.streams[LOG_STDOUT].size = MIB;
    json_auto_t *document = parse(result_format(&result, NULL));
    assert_string_equal(text_at(document, "stdout"), "nd");
}

static void assert_described(json_t *event, size_t alternative)
{
    json_auto_t *schemas = event_describe();
    json_t *schema = json_array_get(json_object_get(schemas, "oneOf"), alternative);
    const char *name;
    size_t index;
    json_t *value;
    json_object_foreach (event, name, value) {
        assert_non_null(json_object_get(json_object_get(schema, "properties"), name));
    }
    json_array_foreach (json_object_get(schema, "required"), index, value) {
        assert_non_null(json_object_get(event, json_string_value(value)));
    }
}

TEST(a_finished_event_drops_its_outputs_only_when_they_are_too_many)
{
    static const int counts[] = {3, OUTPUTS_MAX_FILES};
    for (size_t i = 0; i < G_N_ELEMENTS(counts); i++) {
        struct result result = succeeded();
        add_outputs(&result.outcome, counts[i]);
        json_auto_t *event = parse(event_format_finished(&result));
        json_decref(result.outcome.outputs);
        json_decref(result.outcome.offsets);
        assert_int_equal(json_array_size(json_object_get(event, "outputs")), i == 0 ? 3 : 0);
        assert_int_equal(json_is_true(json_object_get(event, "outputs_omitted")), i == 1);
        assert_string_equal(text_at(event, "created_at"), "1970-01-01T00:00:01.000Z");
        assert_true(json_is_null(json_object_get(event, "reason")));
        assert_described(event, 0);
    }
}

TEST(a_rejected_event_reads_as_a_failure)
{
    struct rejection rejection = {NULL, "command: is required", .origin = {"topic", 0, 42}};
    json_auto_t *event = parse(event_format_rejected(&rejection));
    assert_string_equal(text_at(event, "state"), "failed");
    assert_string_equal(text_at(event, "message"), "command: is required");
    assert_true(json_is_null(json_object_get(event, "id")));
    assert_described(event, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_outcome_survives_storage),
        cmocka_unit_test(a_message_that_is_not_utf8_is_mended_rather_than_lost),
        cmocka_unit_test(no_bytes_are_an_empty_outcome_and_bad_ones_are_our_failure),
        cmocka_unit_test(a_jobs_own_value_reaches_the_client_unrounded),
        cmocka_unit_test(a_value_that_would_break_the_result_is_refused),
        cmocka_unit_test(any_bytes_in_a_log_make_a_valid_result),
        cmocka_unit_test(a_tail_starts_at_a_whole_character),
        cmocka_unit_test(a_finished_event_drops_its_outputs_only_when_they_are_too_many),
        cmocka_unit_test(a_rejected_event_reads_as_a_failure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
