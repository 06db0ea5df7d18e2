/* /v1/webhooks: the record of deliveries, and the secret that signs them. */
#include <inttypes.h>

#include "dispatcher/api/parameters.h"
#include "dispatcher/api/routes.h"
#include "dispatcher/signing.h"
#include "lib/base/id.h"
#include "schemas/webhook.h"
#include "state/events.h"
#include "state/secrets.h"

#define MAX_STRETCHES 80

struct listing {
    struct hook_query query;
    json_t *deliveries;
    int stretches;
};

static void clear_listing(void *work)
{
    json_decref(((struct listing *)work)->deliveries);
}

static void on_stretch(void *context, const struct redis_reply *reply, const struct error *err)
{
    struct call *call = context;
    struct listing *listing = call->work;
    struct hook_query *query = &listing->query;
    if (err) {
        call_fail(call, err);
        return;
    }
    size_t before = json_array_size(listing->deliveries);
    query->cursor = state_hooks_list_read(reply, listing->deliveries);
    query->most -= (int64_t)(json_array_size(listing->deliveries) - before);
    if (query->cursor != 0 && query->most > 0 && ++listing->stretches < MAX_STRETCHES) {
        state_hooks_list(call->services->state, query, on_stretch, call);
    } else {
        call_reply(call, json_pack("{sO so?}", "deliveries", listing->deliveries, "cursor",
                                   query->cursor ? json_sprintf("%" PRId64, query->cursor) : NULL));
    }
}

void webhooks_list(struct call *call)
{
    struct listing *listing = call_start_work(call, sizeof *listing, clear_listing);
    struct hook_query *query = &listing->query;
    listing->deliveries = json_array();
    *query = (struct hook_query){call->project, http_request_parameter(call->request, "subject"),
                                 http_request_parameter(call->request, "state"),
                                 .cursor = parameter_value(call, "cursor"),
                                 .most = parameter_value(call, "limit")};
    state_hooks_list(call->services->state, query, on_stretch, call);
}

static void on_keys(void *context, GPtrArray *keys, const struct error *err)
{
    if (err) {
        call_fail(context, err);
        return;
    }
    g_autofree char *secret = webhook_secret_format(keys->pdata[0]);
    call_reply(context, json_pack("{ss}", "secret", secret));
}

void webhooks_show_secret(struct call *call)
{
    webhook_keys_find(call->services, call->project, on_keys, call);
}

static void on_stored(void *context, bool existed, const struct error *err)
{
    (void)existed;
    if (err) {
        call_fail(context, err);
    } else {
        webhooks_show_secret(context);
    }
}

struct choice {
    const char *secret;
};

static const struct field choice_fields[] = {
    {FIELD(text, choice, secret),
     .help = "`whsec_` and 24 to 64 bytes in base64. Made up if left out."},
    {0},
};
const struct table webhook_secret_table = {choice_fields, sizeof(struct choice), NULL};

static GBytes *read_key(json_t *body, struct error *err)
{
    struct choice choice = {0};
    if (!table_read(&webhook_secret_table, body, TYPING_STRICT, &choice, err)) {
        return NULL;
    }
    struct id random[] = {id_new_secret(), id_new_secret()};
    GBytes *key = choice.secret ? webhook_secret_parse(choice.secret, err)
                                : g_bytes_new(digest_of(random, sizeof random).bytes, DIGEST_BYTES);
    if (!key) {
        error_record_field(err, "secret");
    }
    return key;
}

static void on_body(struct call *call, json_t *body)
{
    struct catalog_name name = webhook_key_name(call->project);
    struct error err;
    g_autoptr(GBytes) key = read_key(body, &err);
    json_auto_t *sealed =
        key ? secret_seal(call->services->settings, name, g_bytes_get_data(key, NULL),
                          g_bytes_get_size(key), &err)
            : NULL;
    if (sealed) {
        catalog_write(call->services->catalog, name, CATALOG_PUT, sealed, on_stored, call);
    } else {
        call_fail_at_field(call, err);
    }
}

void webhooks_set_secret(struct call *call)
{
    call_read_json(call, KIB, on_body);
}
