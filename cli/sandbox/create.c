#include "cli/input_file.h"
#include "cli/member.h"
#include "cli/sandbox/verbs.h"
#include "cli/terminal.h"
#include "lib/base/cleanup.h"

/* Leaves room for comments, spaces and escapes. */
#define FILE_MAX_BYTES (8 * MIB)

/* If the file alone is at fault, says where. Options may have made up for what it lacks. */
static bool check_file(const char *path, const GString *text, struct error *err)
{
    enum typing typing;
    json_auto_t *document = input_file_parse(path, text, &typing, err);
    json_auto_t *order = box_check_order(document, typing, err);
    if (order) {
        return true;
    }
    size_t line = document_find_line(text->str, text->len, err->field);
    document_name_field(err);
    input_file_hint(text->str, typing, err);
    return error_wrap(err, "%s: line %zu", input_file_name(path), line);
}

json_t *sandbox_order(const char *path, const struct field_words *words, int *status)
{
    struct error err, in_file;
    g_autoptr(GString) text = g_string_new(NULL);
    json_auto_t *document = !path ? json_object()
                            : input_file_read_text(path, FILE_MAX_BYTES, text, &err)
                                ? input_file_parse(path, text, &(enum typing){0}, &err)
                                : NULL;
    if (!document) {
        error_record_context(&err, "%s", input_file_name(path));
        *status = cli_fail(&err);
        return NULL;
    }
    json_t *order = field_words_apply(words, document, &err)
                        ? box_check_order(document, TYPING_LOOSE, &err)
                        : NULL;
    if (!order && path && !check_file(path, text, &in_file)) {
        *status = cli_fail(&in_file);
    } else if (!order) {
        field_words_note_mistake(words, &err);
        *status = EXIT_USAGE;
    }
    return order;
}

int verb_sandbox_create(const struct noun *noun, int argc, char **argv)
{
    (void)noun;
    gboolean as_json = false;
    CLEANUP(field_words_drop)
    struct field_words *words =
        field_words_new(FOR_SANDBOX, (const GOptionEntry[]){OPTION_JSON(&as_json), {0}});
    const struct syntax syntax = {
        "[FILE|-]",
        "Starts a sandbox, and prints its id once it is usable. FILE is YAML or JSON, and\n"
        "options override it. Without --lifetime, the sandbox ends after 60 seconds.",
        field_words_options(words), .max_operands = 1};
    int status = EXIT_USAGE;
    json_auto_t *order =
        cli_parse(&syntax, &argc, argv) ? sandbox_order(argv[1], words, &status) : NULL;
    if (!order) {
        return status;
    }
    struct error err;
    CLEANUP(api_drop) struct api *api = api_new(&err);
    CLEANUP(api_reply_clear) struct api_reply reply = {0};
    if (!api || !box_create(api, order, &reply, &err)) {
        return cli_fail(&err);
    }
    if (as_json) {
        terminal_json(reply.json);
    } else {
        terminal_line("%s", member_text(reply.json, "id"));
    }
    return EXIT_SUCCESS;
}
