#include "schemas/step_order.h"

#include <stdlib.h>
#include <string.h>

struct walk {
    struct pipeline *pipeline;
    enum {
        UNSEEN,
        ON_THE_PATH,
        DONE
    } marks[PIPELINE_MAX_STEPS];
    const struct step *path[PIPELINE_MAX_STEPS];
    size_t length;
};

/* Points the error at the place where `step` names `name`. */
static bool blame(const struct step *step, const char *name, struct error *err)
{
    for (size_t i = 0; i < json_array_size(step->needs); i++) {
        if (g_str_equal(json_string_value(json_array_get(step->needs, i)), name)) {
            return error_in_field(err, "steps.%s.needs[%zu]", step->name, i);
        }
    }
    return error_in_field(err, "steps.%s.for_each", step->name);
}

static bool refuse_unknown(const struct pipeline *pipeline, const char *name, struct error *err)
{
    const char *names[PIPELINE_MAX_STEPS + 1] = {NULL};
    for (size_t i = 0; i < pipeline->step_count; i++) {
        names[i] = pipeline->steps[i].name;
    }
    g_autofree char *complaint = g_strdup_printf("there is no step \"%s\"", name);
    return field_suggest(complaint, name, names, err);
}

static bool refuse_cycle(const struct walk *walk, const struct step *start, struct error *err)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (size_t i = 0; i < walk->length; i++) {
        if (text->len > 0 || walk->path[i] == start) {
            g_string_append_printf(text, "%s needs ", walk->path[i]->name);
        }
    }
    return error_set(err, ERROR_INVALID, "makes a cycle: %s%s", text->str, start->name);
}

static bool check_need(const struct walk *walk, const struct step *step, const struct step *needed,
                       const char *name, struct error *err)
{
    if (!needed) {
        return refuse_unknown(walk->pipeline, name, err);
    }
    if (walk->marks[needed - walk->pipeline->steps] == ON_THE_PATH) {
        return refuse_cycle(walk, needed, err);
    }
    return g_strcmp0(step->for_each.step, name) != 0 || needed->for_each.kind != FAN_OUT_NONE ||
           error_set(err, ERROR_INVALID,
                     "\"%s\" has no for_each to follow; for its files, write {files: %s}", name,
                     name);
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than there are steps */
static bool visit(struct walk *walk, struct step *step, struct error *err)
{
    size_t index = (size_t)(step - walk->pipeline->steps);
    if (walk->marks[index] == DONE) {
        return true;
    }
    walk->marks[index] = ON_THE_PATH;
    walk->path[walk->length++] = step;
    json_auto_t *needs = step_needs(step);
    for (size_t i = 0; i < json_array_size(needs); i++) {
        const char *name = json_string_value(json_array_get(needs, i));
        struct step *needed = pipeline_find(walk->pipeline, name);
        if (!check_need(walk, step, needed, name, err) || !needed) {
            return blame(step, name, err);
        }
        if (!visit(walk, needed, err)) {
            return false;
        }
        step->depth = MAX(step->depth, needed->depth + 1);
    }
    walk->length--;
    walk->marks[index] = DONE;
    return true;
}

static int by_depth_and_name(const void *left, const void *right)
{
    const struct step *a = left;
    const struct step *b = right;
    return a->depth != b->depth ? (a->depth > b->depth) - (a->depth < b->depth)
                                : strcmp(a->name, b->name);
}

bool steps_put_in_order(struct pipeline *pipeline, struct error *err)
{
    struct walk walk = {.pipeline = pipeline};
    for (size_t i = 0; i < pipeline->step_count; i++) {
        if (!visit(&walk, &pipeline->steps[i], err)) {
            return false;
        }
    }
    qsort(pipeline->steps, pipeline->step_count, sizeof *pipeline->steps, by_depth_and_name);
    return true;
}
