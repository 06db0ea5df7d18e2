#include "dispatcher/live/reach.h"

#include "dispatcher/live/lifecycle.h"
#include "dispatcher/live/links.h"
#include "lib/base/cleanup.h"

struct error live_absence(const struct live_record *record)
{
    struct error err;
    error_record(&err, ERROR_CONFLICT, "sandbox %s %s %s%s%s", record->id,
                 record->state == LIVE_ENDED ? "has" : "is", live_state_names[record->state],
                 *record->message ? ": " : "", record->message);
    error_record_field(&err, "sandbox");
    return err;
}

static struct stream *start_stream(struct services *services, const char *id, json_t *request)
{
    struct stream *stream = stream_new(services->base);
    json_object_set_new(request, "id", json_string(id));
    stream_put_note(stream, request);
    return stream;
}

struct reaching {
    struct services *services;
    struct stream *stream;
    bool may_wake;
};

static bool wakes(const struct live_record *record)
{
    CLEANUP(live_order_drop) struct live_order *order = NULL;
    if (record->state < LIVE_LOST) {
        order = live_order_parse(record->order, &(struct error){0});
    }
    return order && order->wakes;
}

static void on_found(void *context, const struct live_record *record, const struct error *err)
{
    struct reaching *reaching = context;
    if (err) {
        stream_strand(reaching->stream, err);
    } else if (record->state == LIVE_RUNNING) {
        links_carry(reaching->services->links, record, reaching->stream);
    } else if (reaching->may_wake && wakes(record)) {
        reaching->may_wake = false;
        live_resume((struct live_name){reaching->services, record->project, record->id}, 0,
                    on_found, reaching);
        return;
    } else {
        struct error absence = live_absence(record);
        stream_strand(reaching->stream, &absence);
    }
    g_free(reaching);
}

static struct stream *reach(struct live_name name, json_t *request, bool may_wake)
{
    struct stream *stream = start_stream(name.services, name.id, request);
    struct reaching *reaching = g_new(struct reaching, 1);
    *reaching = (struct reaching){name.services, stream, may_wake};
    live_find(name, on_found, reaching);
    return stream;
}

struct stream *reach_open(struct services *services, const char *project, const char *id,
                          json_t *request)
{
    return reach((struct live_name){services, project, id}, request, true);
}

struct stream *reach_peek(struct services *services, const char *project, const char *id,
                          json_t *request)
{
    return reach((struct live_name){services, project, id}, request, false);
}

struct asking {
    struct services *services;
    struct stream *stream;
    json_t *note;
    reach_answered *answered;
    void *context;
};

static void on_stirred(void *context)
{
    struct asking *asking = context;
    for (struct piece piece; stream_take(asking->stream, &piece);) {
        if (piece.kind == PIECE_NOTE) {
            json_decref(asking->note);
            asking->note = json_incref(piece.note);
        } else if (piece.kind == PIECE_CLOSED) {
            asking->answered(asking->context, piece.err ? NULL : asking->note, piece.err);
            asking->services->open_calls--;
            stream_close(asking->stream, NULL);
            json_decref(asking->note);
            g_free(asking);
            return;
        }
    }
}

static void await_answer(struct services *services, struct stream *stream, reach_answered *answered,
                         void *context)
{
    struct asking *asking = g_new(struct asking, 1);
    *asking = (struct asking){services, stream, NULL, answered, context};
    services->open_calls++;
    stream_watch(stream, on_stirred, asking);
}

void reach_ask(struct services *services, const char *project, const char *id, json_t *request,
               reach_answered *answered, void *context)
{
    await_answer(services, reach_open(services, project, id, request), answered, context);
}

void reach_ask_usage(struct services *services, const char *project, const char *id,
                     reach_answered *answered, void *context)
{
    await_answer(services, reach_peek(services, project, id, json_pack("{ss}", "op", "usage")),
                 answered, context);
}

void reach_ask_worker(struct services *services, const struct live_record *record, json_t *request,
                      reach_answered *answered, void *context)
{
    struct stream *stream = start_stream(services, record->id, request);
    links_carry(services->links, record, stream);
    await_answer(services, stream, answered, context);
}
