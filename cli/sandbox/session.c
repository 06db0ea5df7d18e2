#include "cli/sandbox/session.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/interrupt.h"
#include "cli/member.h"
#include "cli/sandbox/feeder.h"
#include "cli/sandbox/viewer.h"
#include "cli/subject.h"
#include "lib/base/cleanup.h"

struct session {
    const struct box *box;
    bool has_terminal;
    struct console console;
    struct viewer viewer;
    struct feeder *feeder;
    struct interrupt *interrupt;
    bool has_started;
    int64_t command;
    int signal_number; /* for which it is leaving */
    atomic_bool is_leaving;
};

static void restore_console(void *session)
{
    console_give_back(&((struct session *)session)->console);
}

/* In a terminal Ctrl-C is a key, so a signal is meant for this process, which hangs up. */
static void forward_signal(void *context, struct api *api, int signal_number)
{
    struct session *session = context;
    struct box box = {api, .id = session->box->id};
    struct error err;
    if (session->has_terminal) {
        session->signal_number = signal_number;
        session->is_leaving = true;
    } else if (!box_signal(&box, session->command, sigabbrev_np(signal_number), &err) &&
               err.kind != ERROR_CONFLICT) {
        cli_note("%s; command %" PRId64 " may run on", err.message, session->command);
        raise(signal_number);
    }
}

static bool take_line(void *context, json_t *line, struct error *err)
{
    struct session *session = context;
    const json_t *record = json_object_get(line, "command");
    if (record && !session->has_started) {
        session->has_started = true;
        session->command = member_number(record, "id");
        feeder_start(session->feeder, session->box, session->command);
        interrupt_arm(session->interrupt, session->box->api);
    }
    return viewer_take(&session->viewer, line, err);
}

static int conclude_unstarted(const struct error *err)
{
    cli_fail(err);
    json_auto_t *ending = json_pack("{ss ss}", "reason", "start_failed", "message", err->message);
    return err->kind == ERROR_INVALID && g_str_has_prefix(err->message, "execute ")
               ? failure_exit_status(ending)
               : EXIT_MAYFLY_FAILED;
}

static int conclude_broken(const struct session *session, const struct error *err)
{
    const struct box *box = session->box;
    if (!session->is_leaving && !session->viewer.cannot_write) {
        cli_note("%s; if the command runs on, `mayfly sandbox logs -f %s %" PRId64 "` shows it",
                 err->message, box->id, session->command);
        return EXIT_MAYFLY_FAILED;
    }
    box_signal(box, session->command, "HUP", &(struct error){0});
    return session->is_leaving    ? EXIT_SIGNAL(session->signal_number)
           : err->errnum == EPIPE ? EXIT_SIGNAL(SIGPIPE)
                                  : subject_fail(err);
}

static int conclude_ended(const struct session *session)
{
    const json_t *record = session->viewer.command;
    const char *reason = member_text(record, "reason");
    if (!g_str_equal(member_text(record, "state"), "ended")) {
        cli_note("the command was lost with its sandbox; see `mayfly sandbox status %s`",
                 session->box->id);
        return EXIT_MAYFLY_FAILED;
    }
    if (g_str_equal(reason, "timeout")) {
        cli_note("the command was killed at its --timeout");
    } else if (g_str_equal(reason, "out_of_memory")) {
        cli_note("the command was killed for memory; create the sandbox with more --memory");
    }
    int status = g_str_equal(reason, "exit") ? (int)(member_number(record, "exit_code") & 0xff)
                                             : failure_exit_status(record);
    /* Output with a gap in it must not pass for whole. */
    return status == 0 && session->viewer.skipped_bytes > 0 ? EXIT_MAYFLY_FAILED : status;
}

static int see_through(struct session *session, const json_t *order)
{
    struct error err;
    api_heed(session->box->api, &session->is_leaving);
    bool is_whole =
        box_read_lines(session->box, "/commands?follow=true", order, take_line, session, &err);
    api_heed(session->box->api, NULL);
    console_give_back(&session->console);
    interrupt_settle(session->interrupt);
    struct error astray;
    bool is_fed = feeder_stop(session->feeder, &astray);
    if (!is_whole) {
        return session->has_started ? conclude_broken(session, &err) : conclude_unstarted(&err);
    }
    return is_fed ? conclude_ended(session) : subject_fail(&astray);
}

int session_run(const struct box *box, const json_t *order, bool as_json)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, 0};
    struct session session = {box, .has_terminal = json_object_get(order, "terminal") != NULL,
                              .viewer.as_json = as_json};
    struct error err;
    CLEANUP(feeder_drop)
    struct feeder *feeder = session.feeder =
        feeder_new(json_is_true(json_object_get(order, "stdin")),
                   session.has_terminal ? &session.console : NULL, &err);
    struct interrupt_plan plan = {signals, restore_console, forward_signal, &session};
    CLEANUP(interrupt_drop)
    struct interrupt *interrupt = session.interrupt = feeder ? interrupt_plan(plan, &err) : NULL;
    int status = interrupt ? see_through(&session, order) : subject_fail(&err);
    viewer_clear(&session.viewer);
    return status;
}
