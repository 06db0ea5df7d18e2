/* What E2B's SDKs ask to have built. */
#include <string.h>

#include "dispatcher/e2b/recipe.h"
#include "schemas/build_plan.h"
#include "tests/fuzz/fuzz.h"

/* However it was quoted on the way, the shell is given the step's own words. */
static void check_run(const struct recipe *recipe, const struct build_step *step)
{
    size_t number = step->instruction->line;
    const json_t *args = g_array_index(recipe->steps, struct recipe_step, number - 1).args;
    const json_t *script = json_array_get(json_object_get(step->job, "command"), 2);
    g_auto(GStrv) words = NULL;
    REQUIRE(g_shell_parse_argv(json_string_value(script), NULL, &words, NULL));
    REQUIRE(g_strv_length(words) == 5);
    REQUIRE(g_str_equal(words[3], json_string_value(json_array_get(args, 0))));
}

static void check_steps(const struct recipe *recipe, const struct manifest *origin)
{
    CLEANUP(dockerfile_drop) struct dockerfile *dockerfile = recipe_translate(recipe, origin);
    CLEANUP(build_plan_drop) struct build_plan *plan = build_plan_new(dockerfile, NULL);
    CLEANUP(build_step_clear) struct build_step step = {0};
    struct error err;
    while (build_plan_next(plan, origin, &step, &err)) {
        if (!step.instruction) {
            return;
        }
        REQUIRE(step.order && step.instruction->line <= recipe->steps->len);
        REQUIRE(!step.sources || !g_regex_match_simple("(^|/)\\.\\.(/|\\z)", *step.sources, 0, 0));
        if (step.instruction->kind == INSTRUCTION_RUN && step.instruction->line > 0) {
            check_run(recipe, &step);
        }
    }
    fuzz_check_error(&err);
    REQUIRE(g_str_has_prefix(err.message, "line "));
}

void fuzz_recipe(struct cursor in)
{
    struct error err;
    json_auto_t *document = document_from_json((const char *)in.next, in.left, &err);
    CLEANUP(recipe_drop) struct recipe *recipe = document ? recipe_read(document, &err) : NULL;
    if (!recipe) {
        fuzz_check_error(&err);
        return;
    }
    g_autofree char *origin = recipe_origin(recipe);
    REQUIRE(text_rule_check(&template_rule, origin, strlen(origin), &err));
    json_decref(recipe_commands(recipe));
    check_steps(recipe, &(struct manifest){0});
}
