#include "lib/base/cleanup.h"
#include "schemas/job.h"
#include "tests/unit/expect.h"

#define BLOB "sha256:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

static struct job *from_yaml(const char *text, struct error *err)
{
    json_auto_t *document = document_from_yaml(text, strlen(text), err);
    return document ? job_read(document, TYPING_LOOSE, err) : NULL;
}

/* The text has ' for ", to be easier to read here. */
static struct job *from_json(const char *text, struct error *err)
{
    g_autofree char *json = g_strdelimit(g_strdup(text), "'", '"');
    return job_unpack(json, strlen(json), err);
}

TEST(a_command_alone_is_a_job_with_every_default)
{
    struct error err;
    CLEANUP(job_drop) struct job *job = from_json("{'command': 'ls', 'env': null}", &err);
    assert_ok(job);
    assert_null(job->id);
    assert_null(job->env);
    assert_string_equal(job->queue, "default");
    assert_string_equal(job->template, "base");
    assert_int_equal(job->limits.cpu_millis, 1000);
    assert_int_equal(job->limits.memory_bytes, 512 * MIB);
    assert_int_equal(job->limits.timeout_ms, 10 * MINUTE_MS);
}

TEST(two_spellings_of_a_job_pack_to_the_same_bytes)
{
    struct error err;
    CLEANUP(job_drop)
    struct job *yaml = from_yaml("command: [sleep, 010]\nstdin: ''\nlabels: {}\n"
                                 "limits: {cpu: 500m, memory: 1g, timeout: 1m30s, processes: 8}\n"
                                 "inputs: {run: {blob: " BLOB ", executable: yes, unpack: no}}",
                                 &err);
    CLEANUP(job_drop)
    struct job *json =
        from_json("{'inputs': {'run': {'executable': true, 'blob': '" BLOB "'}},"
                  " 'limits': {'cpu': 0.5, 'memory': 1073741824, 'timeout': 90, 'processes': 8},"
                  " 'command': ['sleep', '010'], 'queue': 'default'}",
                  &err);
    assert_ok(yaml && json);
    g_autoptr(GBytes) one = job_pack(yaml, &err);
    g_autoptr(GBytes) other = job_pack(json, &err);
    assert_true(g_bytes_equal(one, other));
    assert_true(job_source(json_object_get(yaml->inputs, "run")).executable);
}

TEST(any_limits_and_any_stdin_survive_packing)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int i = 0; i < 2000; i++) {
        struct error err;
        CLEANUP(job_drop) struct job *job = from_json("{'command':'x','stdin':'a\\u0000b'}", &err);
        job->limits = (struct limits){
            .cpu_millis = g_rand_int_range(random, 10, 1024000),
            .memory_bytes = (int64_t)g_rand_int_range(random, 8 * MIB, GIB) << i % 14,
            .disk_bytes = (int64_t)g_rand_int_range(random, MIB, GIB) << i % 13,
            .processes = g_rand_int_range(random, 1, 65536),
            .timeout_ms = g_rand_int_range(random, 1, DAY_MS),
            .log_bytes = g_rand_int_range(random, 16 * KIB, GIB),
        };
        g_autoptr(GBytes) packed = job_pack(job, &err);
        CLEANUP(job_drop)
        struct job *back =
            job_unpack(g_bytes_get_data(packed, NULL), g_bytes_get_size(packed), &err);
        assert_ok(back);
        assert_memory_equal(&back->limits, &job->limits, sizeof job->limits);
        assert_int_equal(json_string_length(back->standard_input.text), 3);
    }
}

static const struct mistake {
    const char *fields, *path, *words;
} mistakes[] = {
    {"'comand': 'ls'", "comand", "did you mean \"command\""},
    {"'memory': '1g'", "memory", "did you mean \"limits.memory\""},
    {"'banana': 1", "banana", "use one of: id, command"},
    {"'id': ''", "id", "is not an id"},
    {"'id': 'a/b'", "id", "is not an id"},
    {"'id': 7", "id", "must be text in quotes, not a number"},
    {"'queue': 'Big'", "queue", "is not a queue's name"},
    {"'network': 'non'", "network", "did you mean \"none\""},
    {"'network': 'none\\u0000x'", "network", "NUL"},
    {"'env': {'A=B': 'c'}", "env.A=B", "has no ="},
    {"'env': {'A': 'b\\u0000'}", "env.A", "NUL"},
    {"'env': ['A']", "env", "must be a mapping, not a list"},
    {"'limits': {'memory': '1MiB'}", "limits.memory", "1MiB is not between 8MiB and 16TiB"},
    {"'limits': {'memory': '1g\\u0000x'}", "limits.memory", "NUL"},
    {"'limits': {'memory': 1e300}", "limits.memory", "within range"},
    {"'limits': {'cpu': 'nan'}", "limits.cpu", "is not a number"},
    {"'limits': {'timeout': -1}", "limits.timeout", "is not between"},
    {"'limits': {'processes': 1.5}", "limits.processes", "whole number"},
    {"'limits': {'processes': '2'}", "limits.processes", "not text"},
    {"'stdin': {'blob': 'sha256:AB'}", "stdin.blob", "64 lower-case hex digits"},
    {"'inputs': {'../a': {'text': ''}}", "inputs.../a", "relative path"},
    {"'inputs': {'/a': {'text': ''}}", "inputs./a", "relative path"},
    {"'inputs': {'a': {}}", "inputs.a", "exactly one of"},
    {"'inputs': {'a': {'text': '', 'job': 'j'}}", "inputs.a", "exactly one of"},
    {"'inputs': {'a': {'text': '', 'path': 'p'}}", "inputs.a", "needs job"},
    {"'inputs': {'a': {'text': '', 'unpack': true}}", "inputs.a", "unpack needs"},
    {"'inputs': {'a': {'job': 'j', 'executable': true}}", "inputs.a", "one file"},
    {"'inputs': {'a': {'text': '', 'executable': 'yes'}}", "inputs.a.executable", "true or false"},
};

TEST(a_mistake_is_named_by_its_path)
{
    for (size_t i = 0; i < G_N_ELEMENTS(mistakes); i++) {
        struct error err = {0};
        g_autofree char *text = g_strdup_printf("{'command': 'ls', %s}", mistakes[i].fields);
        CLEANUP(job_drop) struct job *job = from_json(text, &err);
        assert_string_equal(err.field, mistakes[i].path);
        assert_fails(job, ERROR_INVALID, mistakes[i].words);
    }
}

TEST(a_job_needs_something_to_run)
{
    struct error err;
    assert_fails(from_json("{}", &err), ERROR_INVALID, "is required");
    assert_fails(from_json("{'command': []}", &err), ERROR_INVALID, "is empty");
    assert_fails(from_json("{'command': ['', 'a']}", &err), ERROR_INVALID, "is empty");
    assert_fails(from_json("['ls']", &err), ERROR_INVALID, "a job must be a mapping");
    assert_fails(from_json("{'command': ['sleep', 1]}", &err), ERROR_INVALID, "in quotes");
    assert_string_equal(err.field, "command[1]");
}

TEST(a_job_past_its_bounds_is_too_large)
{
    struct error err;
    g_autofree char *filler = g_strnfill(JOB_MAX_BYTES, 'x');
    json_auto_t *document = json_pack("{ss ss s{}}", "command", "cat", "stdin", filler, "labels");
    CLEANUP(job_drop) struct job *job = job_read(document, TYPING_STRICT, &err);
    assert_fails(job_pack(job, &err), ERROR_TOO_LARGE, "upload inputs as blobs");
    for (int i = 1; i <= 65; i++) {
        json_object_setn_new(json_object_get(document, "labels"), filler, (size_t)i,
                             json_string(""));
    }
    assert_fails(job_read(document, TYPING_STRICT, &err), ERROR_TOO_LARGE, "the limit is 64");
}

TEST(the_schema_gives_bounds_in_the_units_of_a_bare_number)
{
    json_auto_t *schema = field_describe(&job_shape);
    const char *required, *fallback;
    double longest_s, least_cores;
    assert_int_equal(json_unpack(schema, "{s[{s[s!]}] s{s{s{s{sF ss} s{sF}}}}}", "oneOf",
                                 "required", &required, "properties", "limits", "properties",
                                 "timeout", "maximum", &longest_s, "default", &fallback, "cpu",
                                 "minimum", &least_cores),
                     0);
    assert_string_equal(required, "command");
    assert_string_equal(fallback, "10m");
    assert_true(longest_s == 86400 && least_cores == 0.01);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_command_alone_is_a_job_with_every_default),
        cmocka_unit_test(two_spellings_of_a_job_pack_to_the_same_bytes),
        cmocka_unit_test(any_limits_and_any_stdin_survive_packing),
        cmocka_unit_test(a_mistake_is_named_by_its_path),
        cmocka_unit_test(a_job_needs_something_to_run),
        cmocka_unit_test(a_job_past_its_bounds_is_too_large),
        cmocka_unit_test(the_schema_gives_bounds_in_the_units_of_a_bare_number),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
