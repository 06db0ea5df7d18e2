#include "lib/base/cleanup.h"
#include "schemas/build_plan.h"
#include "schemas/dockerignore.h"
#include "tests/unit/expect.h"

/* Follows the plan on a template of one layer. Returns a line for each step that changes it. */
static char *transcript_of(const char *text, size_t size, struct error *err)
{
    CLEANUP(dockerfile_drop) struct dockerfile *dockerfile = dockerfile_parse(text, size, err);
    if (!dockerfile) {
        return NULL;
    }
    json_auto_t *arguments = json_pack("{ss}", "GIVEN", "by hand");
    CLEANUP(build_plan_drop) struct build_plan *plan = build_plan_new(dockerfile, arguments);
    CLEANUP(manifest_drop)
    struct manifest *template = manifest_of_base(digest_to_hex(digest_of("", 0)).text, 0);
    CLEANUP(build_step_clear) struct build_step step = {0};
    g_autoptr(GString) lines = g_string_new("");
    while (template && build_plan_next(plan, template, &step, err)) {
        if (!step.instruction) {
            return g_strdelimit(g_strdup(lines->str), "\"", '\'');
        }
        struct template_order order = {0};
        if (step.order &&
            !table_read(&template_order_table, step.order, TYPING_STRICT, &order, err)) {
            return NULL;
        }
        json_auto_t *shown =
            json_pack("[s* O* O* O*]", step.from, json_object_size(step.order) ? step.order : NULL,
                      json_object_get(step.job, "command"), json_object_get(step.job, "env"));
        AUTO_FREE char *line = json_dumps(shown, JSON_COMPACT);
        g_string_append_printf(lines, json_array_size(shown) ? "%s\n" : "%.0s", line);
        CLEANUP(manifest_drop) struct manifest *parent = template;
        template = manifest_derive(parent, &order, NULL, err);
    }
    return NULL;
}

static void assert_plans(const char *text, const char *wanted)
{
    struct error err;
    g_autofree char *transcript = NULL;
    assert_ok(transcript = transcript_of(text, strlen(text), &err));
    assert_contains(transcript, wanted);
}

TEST(lines_join_as_in_docker_however_the_file_was_saved)
{
    const char *wanted = "['base']\n[['/bin/sh','-c','a   b # c'],{}]\n";
    assert_plans("FROM base\nRUN a \\\n# no\n\n  b # c\n", wanted);
    assert_plans("\xEF\xBB\xBF"
                 "from\tbase\r\n\r\n  run a \\ \t\r\n  b # c",
                 wanted);
    assert_plans("FROM base\rRUN a \\\r  b # c \\\r", wanted);
    assert_plans("# syntax=x\n# Escape = `\nFROM base\nRUN a `\n  b # c\n", wanted);
    assert_plans("FROM base\nRUN a \\\\\nRUN b", "['/bin/sh','-c','b']");
    assert_plans("# a remark\n# escape=`\nFROM base\nRUN a \\\n  b # c\n", wanted);
}

TEST(only_a_json_list_of_texts_is_the_exec_form)
{
    assert_plans("FROM b\nRUN [\"a b\", \"$c\"]", "[['a b','$c'],{}]");
    assert_plans("FROM b\nRUN [ -f x ] && y", "['/bin/sh','-c','[ -f x ] && y']");
    assert_plans("FROM b\nSHELL [\"bash\", \"-ec\"]\nRUN --network=none x", "['bash','-ec','x']");
    assert_plans("FROM b\nRUN echo $(( 1 << 2 )) '<<EOF' <<< x", "1 << 2");
}

TEST(variables_follow_dockers_quoting_and_scopes)
{
    assert_plans("FROM b\nENV A=\"x  y\" B=p\\ q C='$A' D=\\$A E=\"\\a\\$\" F=",
                 "{'A':'x  y','B':'p q','C':'$A','D':'$A','E':'\\\\a$','F':''}");
    assert_plans("FROM b\nENV A  two  words", "{'A':'two  words'}");
    assert_plans(
        "FROM b\nENV A=1 E=\nENV A=2 B=$A${A}x$ C=${N:-${A}d}${E:-e}${E-f}${A:+g}${E:+h}${E+i}",
        "{'A':'2','B':'11x$','C':'1degi'}");
    assert_plans("ARG V=1 W=2\nFROM b$V\nARG W\nARG GIVEN=no NONE\nENV A=$V$W\nRUN x",
                 "['b1']\n[{'env':{'A':'2'}}]\n[['/bin/sh','-c','x'],{'W':'2','GIVEN':'by hand'}]");
    assert_plans("FROM b\nARG TARGETOS\nRUN x", "{'TARGETOS':'linux'}");
    assert_plans("FROM b\nARG A=arg\nENV A=env\nUSER $A\nRUN x",
                 "{'user':'env'}]\n[['/bin/sh','-c','x'],{}]");
    assert_plans("FROM b\nWORKDIR /a b\nWORKDIR c/../d\nCOPY --chown=5 --link x .",
                 "['mayfly:place','/a b/d/','5:5'");
}

TEST(what_cannot_be_built_is_refused_by_name_and_line)
{
    static const char *const cases[][2] = {
        {"", "no FROM"},
        {"RUN x", "line 1: RUN comes before FROM"},
        {"FROM --platform=linux/arm64 a", "line 1: FROM --platform is not supported"},
        {"FROM a b", "FROM takes one"},
        {"FROM $NONE", "line 1: FROM names nothing"},
        {"FROM a\n\nFROM b", "line 3: a second FROM"},
        {"FROM a\nRUN x \\\n y\nONBUILD RUN z", "line 4: ONBUILD is not supported"},
        {"FROM a\nCOPY --from=b x y", "line 2: COPY --from is not supported"},
        {"FROM a\nRUN --mount=type=cache x", "RUN --mount is not supported"},
        {"FROM a\nRUN --network=host x", "--network=host is not supported"},
        {"FROM a\nRUN cat <<-EOF\nx\nEOF", "line 2: RUN with a here-document"},
        {"FROM a\nCOPY x", "a source and a destination"},
        {"FROM a\nCOPY --chmod=u+x x y", "--chmod: "},
        {"FROM a\nWORKDR /", "did you mean WORKDIR"},
        {"FROM a\nENV A=b c", "\"c\" has no ="},
        {"FROM a\nENV A=\"b", "closing \" is missing"},
        {"FROM a\nENV A=${B%c}", "${B...} is not supported"},
        {"FROM a\nENV A=\"${B:?give B}\"", "B: give B"},
        {"FROM a\nUSER a b", "line 2: "},
        {"FROM a\n# \xE9\n", "line 2: this is not UTF-8"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct error err;
        assert_fails(transcript_of(cases[i][0], strlen(cases[i][0]), &err), ERROR_INVALID,
                     cases[i][1]);
    }
}

static void assert_too_large(const char *start, const char *piece, int count, const char *words)
{
    struct error err;
    g_autoptr(GString) text = g_string_new(start);
    while (count-- > 0) {
        g_string_append(text, piece);
    }
    assert_fails(transcript_of(text->str, text->len, &err), ERROR_TOO_LARGE, words);
}

TEST(every_size_has_a_bound)
{
    assert_too_large("FROM a\n", "\n", DOCKERFILE_MAX_BYTES, "larger than 1MiB");
    assert_too_large("FROM a\n", "CMD x\n", 1000, "1000 instructions");
    assert_too_large("FROM a\nENV A=x\n", "ENV A=$A$A\n", 40, "longer than 127KiB");
    assert_too_large("FROM a\nENV A=", "${B:-", 100, "16 deep");
}

TEST(a_quoted_word_expands_to_itself_and_no_mix_of_marks_breaks_the_plan)
{
    static const char *const pieces[] = {
        "$", "{", "}", ":-", "\"", "'",  "\\",     " ",      "=",       "A",      "é",
        "[", "]", "#", "--", "\n", "\r", "\nENV ", "\nARG ", "\nCOPY ", "\nRUN ", "\nWORKDIR "};
    g_autoptr(GRand) random = g_rand_new_with_seed(4);
    for (int round = 0; round < 5000; round++) {
        struct error err;
        g_autoptr(GString) text = g_string_new("FROM a\nENV A=");
        for (int count = g_rand_int_range(random, 0, 12); count > 0; count--) {
            g_string_append(text, pieces[g_rand_int_range(random, 0, G_N_ELEMENTS(pieces))]);
        }
        g_autofree char *quoted = g_shell_quote(text->str);
        g_autofree char *expanded = dockerfile_expand(quoted, '\\', NULL, &err);
        assert_string_equal(expanded, text->str);
        g_autofree char *transcript = transcript_of(text->str, text->len, &err);
        assert_contains(transcript ?: err.message, transcript ? "['a']" : "line ");
    }
}

TEST(the_last_pattern_that_matches_a_path_or_its_folder_decides)
{
    static const char text[] =
        "# x\n /build/ \n*.md\n!README.md\n**/tmp\n**.log\na/**/z\nb/**\nq?/[0-9]";
    static const char *const hidden[] = {"build/x", "a.md",    "tmp",     "c/d/tmp/e", "c/d.log",
                                         "a/z",     "a/z/y/z", "a/b/c/z", "b/c",       "qq/1"};
    static const char *const shown[] = {"# x",  "src/build", "README.md", "c/a.md",
                                        "tmpx", "a/zz",      "b",         "q/1"};
    struct error err;
    CLEANUP(dockerignore_drop) struct dockerignore *ignore = NULL;
    assert_ok(ignore = dockerignore_parse(text, strlen(text), &err));
    for (size_t i = 0; i < G_N_ELEMENTS(hidden); i++) {
        assert_true(dockerignore_hides(ignore, hidden[i]));
    }
    for (size_t i = 0; i < G_N_ELEMENTS(shown); i++) {
        assert_false(dockerignore_hides(ignore, shown[i]));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lines_join_as_in_docker_however_the_file_was_saved),
        cmocka_unit_test(only_a_json_list_of_texts_is_the_exec_form),
        cmocka_unit_test(variables_follow_dockers_quoting_and_scopes),
        cmocka_unit_test(what_cannot_be_built_is_refused_by_name_and_line),
        cmocka_unit_test(every_size_has_a_bound),
        cmocka_unit_test(a_quoted_word_expands_to_itself_and_no_mix_of_marks_breaks_the_plan),
        cmocka_unit_test(the_last_pattern_that_matches_a_path_or_its_folder_decides),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
