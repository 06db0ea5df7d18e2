/* Passes on to Redis what a run's commands say of their progress, no more often than a pause. */
#include "schemas/progress.h"

#include "lib/loop/alarm.h"
#include "worker/run/steps.h"

#define PAUSE_MS 500

/* The mean, unless no command has given one. A lane that has ended is complete. */
static double fraction_of(const struct run *run)
{
    bool is_known = false;
    double sum = 0;
    for (size_t i = 0; i < run->command_count; i++) {
        const struct run_command *command = &run->commands[i];
        is_known |= command->fraction >= 0;
        sum += command->lane && !command->task ? 1 : MAX(command->fraction, 0);
    }
    return is_known ? sum / (double)run->command_count : PROGRESS_UNKNOWN;
}

static void on_sent(void *context, const struct redis_reply *reply, const struct error *err)
{
    (void)reply;
    struct run *run = context;
    if (run_call_returned(run)) {
        run->progress.is_sending = false;
        run->progress.has_news |= err != NULL;
        alarm_set(run->progress.pause, PAUSE_MS);
    }
}

static void send_news(struct run *run)
{
    json_auto_t *progress = progress_write(fraction_of(run), run->progress.message);
    run->progress.has_news = false;
    run->progress.is_sending = true;
    run->calls_out++;
    state_progress(run->services->state, run->ending.attempt, progress, on_sent, run);
}

static void on_pause_over(void *context)
{
    struct run *run = context;
    for (size_t i = 0; i < run->command_count; i++) {
        if (run->commands[i].task) {
            task_ask_progress(run->commands[i].task);
        }
    }
    if (run->progress.has_news && run->commands_left > 0) {
        send_news(run);
    }
}

static void note_news(struct run *run)
{
    run->progress.has_news = true;
    if (!run->progress.is_sending && !alarm_is_set(run->progress.pause)) {
        send_news(run);
    }
}

void progress_note_line(void *context, const char *line, size_t size)
{
    struct run_command *command = context;
    struct run_progress *progress = &command->run->progress;
    double fraction;
    g_autofree char *message = progress_parse(line, size, &fraction);
    /* One lane's silence about its fraction should not set the whole job back. */
    command->fraction = command->lane && fraction < 0 ? command->fraction : fraction;
    g_free(progress->message);
    progress->message = command->lane && *message ? g_strconcat(command->lane, ": ", message, NULL)
                                                  : g_steal_pointer(&message);
    progress->pause =
        progress->pause ?: alarm_new(command->run->services->base, on_pause_over, command->run);
    note_news(command->run);
}

void progress_note_exit(struct run_command *command)
{
    struct run *run = command->run;
    if (run->commands_left > 0 && run->progress.pause) {
        note_news(run);
    } else if (run->progress.has_news) {
        /* Those who listen get a job's last word, though its pause is not over. */
        send_news(run);
    }
}
