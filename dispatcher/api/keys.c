/* POST /v1/keys */
#include "dispatcher/api/access.h"
#include "dispatcher/api/entries.h"
#include "lib/base/clock.h"
#include "lib/base/id.h"

#define BODY_MAX_BYTES (64 * KIB)

static void on_body(struct call *call, json_t *document)
{
    struct key key = {0};
    struct error err;
    if (!table_read(&key_table, document, TYPING_STRICT, &key, &err)) {
        call_fail_at_field(call, err);
        return;
    }
    call->id = g_strdup(key.name ?: id_new().text);
    json_t *stored = NULL;
    g_autofree char *text = access_make_key(call->project, call->id, &stored);
    entries_store(call,
                  json_pack("{ss ss ss sO? ss so}", "name", call->id, "project", call->project,
                            "scope", scope_name((enum scope)(SCOPE_READ + key.scope)), "secrets",
                            key.secrets, "created_at", clock_format(clock_wall_ms()).text,
                            "private", stored),
                  json_pack("{ss}", "key", text));
}

void keys_create(struct call *call)
{
    call_read_json(call, BODY_MAX_BYTES, on_body);
}
