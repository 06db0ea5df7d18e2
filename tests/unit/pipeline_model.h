/* What docs/pipelines.md says of steps, worked out from nothing but how their jobs ended. */
#pragma once

#include "schemas/pipeline.h"

#define MOST_STEPS 7
#define MOST_ITEMS 400
#define LONG_LIST 170 /* more than one script releases */

enum fate {
    FATE_OPEN,
    FATE_SUCCEEDED,
    FATE_FAILED,
    FATE_CANCELLED,
    FATE_BLOCKED,
    FATES,
};

struct model_job {
    enum fate fate;
    bool is_running, is_cancelled;
    int losses;
};

/* Step N is "sN", and only names steps before it. */
struct model_step {
    int kind, source, listed, parallel;
    bool needs[MOST_STEPS], always, allow_failure, runs_again;
    struct model_job jobs[MOST_ITEMS];

    /* From model_derive(). */
    int total, running, counts[FATES];
    enum fate fates[MOST_ITEMS];
    bool is_due, is_skipped, is_over, blocks;
};

struct model {
    struct model_step steps[MOST_STEPS];
    int count;
    bool is_cancelled;
};

/* How many a job writes if it succeeds. */
static int model_files(int index)
{
    return index < 4 ? (index + 2) % 3 : index % 50 == 0;
}

static bool model_passes(const struct model_step *step, enum fate fate)
{
    return fate == FATE_SUCCEEDED || (fate == FATE_FAILED && step->allow_failure);
}

static int total_of(const struct model_step *step, const struct model_step *source)
{
    int files = 0;
    for (int i = 0; step->kind == FAN_OUT_FILES && i < source->total; i++) {
        files += source->fates[i] == FATE_SUCCEEDED ? model_files(i) : 0;
    }
    return step->kind == FAN_OUT_FILES  ? files
           : step->kind == FAN_OUT_STEP ? source->total
                                        : step->listed;
}

static void derive_step(const struct model *model, struct model_step *step)
{
    const struct model_step *source = &model->steps[step->source];
    bool follows = step->kind == FAN_OUT_STEP;
    bool is_blocked = follows && source->is_skipped;
    step->is_due = true;
    for (int i = 0; i < model->count; i++) {
        if (step->needs[i] && !(follows && i == step->source)) {
            step->is_due &= model->steps[i].is_over;
            is_blocked |= model->steps[i].blocks;
        }
    }
    is_blocked &= !step->always;
    step->blocks = is_blocked;
    step->is_skipped = is_blocked && step->kind != FAN_OUT_NONE;
    step->total = step->is_skipped ? 0 : total_of(step, source);
    step->running = 0;
    memset(step->counts, 0, sizeof step->counts);
    for (int i = 0; i < step->total; i++) {
        bool lacks_partner = follows && !step->always && source->fates[i] != FATE_OPEN &&
                             !model_passes(source, source->fates[i]);
        enum fate fate = is_blocked || lacks_partner ? FATE_BLOCKED : step->jobs[i].fate;
        step->fates[i] = step->is_due ? fate : FATE_OPEN;
        step->counts[step->fates[i]]++;
        step->running += step->jobs[i].is_running;
        step->blocks |= fate != FATE_OPEN && !model_passes(step, fate);
    }
    step->is_over =
        step->is_due && step->counts[FATE_OPEN] == 0 && (!follows || is_blocked || source->is_over);
}

/* As if the pipeline were not cancelled. */
static void model_derive(struct model *model)
{
    for (int i = 0; i < model->count; i++) {
        derive_step(model, &model->steps[i]);
    }
}

static void model_retry(struct model *model)
{
    model->is_cancelled = false;
    for (struct model_step *step = model->steps; step < model->steps + model->count; step++) {
        for (struct model_job *job = step->jobs; job < step->jobs + MOST_ITEMS; job++) {
            if (step->runs_again || !model_passes(step, job->fate)) {
                *job = (struct model_job){.losses = job->losses};
            }
        }
    }
}

static json_t *draw_for_each(struct model *model, struct model_step *step, GRand *random)
{
    int earlier = (int)(step - model->steps);
    step->source = earlier > 0 ? g_rand_int_range(random, MAX(earlier - 2, 0), earlier) : 0;
    int kinds[] = {FAN_OUT_NONE, FAN_OUT_LIST, FAN_OUT_FILES, FAN_OUT_STEP, FAN_OUT_STEP};
    step->kind = kinds[g_rand_int_range(random, 0, earlier > 0 ? 5 : 2)];
    if (step->kind == FAN_OUT_STEP && model->steps[step->source].kind == FAN_OUT_NONE) {
        step->kind = FAN_OUT_LIST;
    }
    step->listed = 1;
    if (step->kind != FAN_OUT_LIST) {
        step->needs[step->source] = step->kind != FAN_OUT_NONE;
        return step->kind == FAN_OUT_NONE
                   ? NULL
                   : json_pack("{so}", step->kind == FAN_OUT_STEP ? "step" : "files",
                               json_sprintf("s%d", step->source));
    }
    step->listed = g_rand_int_range(random, 0, 30) ? g_rand_int_range(random, 0, 6) : LONG_LIST;
    json_t *items = json_array();
    for (int i = 0; i < step->listed; i++) {
        json_array_append_new(items, json_integer(i));
    }
    return items;
}

/* Makes up a pipeline, and returns its document. */
static json_t *model_draw(struct model *model, GRand *random)
{
    *model = (struct model){.count = g_rand_int_range(random, 2, MOST_STEPS + 1)};
    json_t *steps = json_object();
    for (int number = 0; number < model->count; number++) {
        struct model_step *step = &model->steps[number];
        json_t *for_each = draw_for_each(model, step, random);
        step->parallel = g_rand_boolean(random) ? 1000 : g_rand_int_range(random, 1, 4);
        step->runs_again = step->always = g_rand_int_range(random, 0, 4) == 0;
        step->allow_failure = g_rand_int_range(random, 0, 4) == 0;
        json_t *needs = json_array();
        for (int i = 0; i < number; i++) {
            if (g_rand_int_range(random, 0, 4) == 0) {
                step->needs[i] = true;
                json_array_append_new(needs, json_sprintf("s%d", i));
            }
            step->runs_again |= step->needs[i] && model->steps[i].runs_again;
        }
        g_autofree char *name = g_strdup_printf("s%d", number);
        json_object_set_new(steps, name,
                            json_pack("{ss so so* si sb sb}", "command", "true", "needs", needs,
                                      "for_each", for_each, "parallel", step->parallel, "always",
                                      step->always, "allow_failure", step->allow_failure));
    }
    return json_pack("{ss so}", "id", "p", "steps", steps);
}
