/* Text files that users bring. */
#include <string.h>

#include "cli/job_file.h"
#include "schemas/dockerfile.h"
#include "schemas/dockerignore.h"
#include "tests/fuzz/fuzz.h"

/* The input with CRLF for each LF; or NULL if it has a CR or a NUL of its own. */
static GString *with_crlf(struct cursor in)
{
    if (memchr(in.next, '\r', in.left) || memchr(in.next, '\0', in.left)) {
        return NULL;
    }
    GString *text = g_string_new_len((const char *)in.next, (gssize)in.left);
    g_string_replace(text, "\n", "\r\n", 0);
    return text;
}

/* Reads bytes, and says what they mean as text to be freed. */
typedef char *interpreter(const char *text, size_t size);

static void check_line_ends(struct cursor in, interpreter *interpret)
{
    g_autofree char *meaning = interpret((const char *)in.next, in.left);
    g_autoptr(GString) other = with_crlf(in);
    if (other) {
        g_autofree char *other_meaning = interpret(other->str, other->len);
        REQUIRE(g_str_equal(meaning, other_meaning));
    }
}

static char *refusal(const struct error *err)
{
    fuzz_check_error(err);
    return g_strdup("refused");
}

static char *interpret_dockerfile(const char *text, size_t size)
{
    struct error err;
    CLEANUP(dockerfile_drop) struct dockerfile *file = dockerfile_parse(text, size, &err);
    if (!file) {
        return refusal(&err);
    }
    json_auto_t *variables = json_pack("{ss ss}", "A", "a $B 'c'", "EMPTY", "");
    GString *meaning = g_string_new("");
    int froms = 0;
    for (guint i = 0; i < file->instructions->len; i++) {
        const struct instruction *it = &g_array_index(file->instructions, struct instruction, i);
        froms += it->kind == INSTRUCTION_FROM;
        REQUIRE(froms == 1 || it->kind == INSTRUCTION_ARG);
        g_string_append_printf(meaning, "\n%zu %s %s", it->line, it->name, it->text);
        for (char **word = it->words; word && *word; word++) {
            g_autofree char *expanded = dockerfile_expand(*word, file->escape, variables, &err);
            REQUIRE(g_utf8_validate(expanded ?: err.message, -1, NULL));
        }
    }
    REQUIRE(froms == 1);
    return g_string_free(meaning, false);
}

void fuzz_dockerfile(struct cursor in)
{
    check_line_ends(in, interpret_dockerfile);
}

static char *interpret_dockerignore(const char *text, size_t size)
{
    static const char *const paths[] = {"a", "a/b.c", ".git/x/y",
                                        "aaaaaaaaaaaaaaaaaaaaaaaa/a/a/a/b"};
    struct error err;
    CLEANUP(dockerignore_drop) struct dockerignore *ignore = dockerignore_parse(text, size, &err);
    if (!ignore) {
        return refusal(&err);
    }
    /* Without exceptions, what a hidden folder holds is hidden. */
    REQUIRE(dockerignore_has_exceptions(ignore) || !dockerignore_hides(ignore, "a") ||
            dockerignore_hides(ignore, "a/b.c"));
    char *meaning = g_strnfill(G_N_ELEMENTS(paths), '-');
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
        meaning[i] = dockerignore_hides(ignore, paths[i]) ? 'x' : '-';
    }
    return meaning;
}

void fuzz_dockerignore(struct cursor in)
{
    check_line_ends(in, interpret_dockerignore);
}

static char *list_jobs(struct job_file *file)
{
    GString *meaning = g_string_new("");
    struct error err;
    struct file_job job;
    enum reading reading;
    while ((reading = job_file_next(file, DEADLINE_NONE, &job, &err)) == READING_GOT) {
        if (job.json) {
            REQUIRE(*job.json == '{' && job.sighting.count >= 1);
            g_string_append_printf(meaning, "%zu %s %u\n", job.place, job.json, job.sighting.count);
        } else {
            fuzz_check_error(&err);
            g_string_append_printf(meaning, "%zu is bad\n", job.place);
        }
        file_job_clear(&job);
    }
    REQUIRE(reading == READING_ENDED);
    return g_string_free(meaning, false);
}

/* A second reading, which is the one that is sent, gives the jobs that the first has checked. */
static char *interpret_job_file(const char *text, size_t size)
{
    struct error err;
    AUTO_CLOSE int fd = fuzz_file(text, size);
    CLEANUP(job_file_drop) struct job_file *file = job_file_new(fd, "jobs", false, &err);
    if (!file) {
        return refusal(&err);
    }
    g_autofree char *checked = list_jobs(file);
    REQUIRE(job_file_rewind(file, &err));
    char *sent = list_jobs(file);
    REQUIRE(g_str_equal(checked, sent));
    return sent;
}

void fuzz_job_file(struct cursor in)
{
    check_line_ends(in, interpret_job_file);
}
