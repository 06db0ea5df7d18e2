#include "dispatcher/e2b/orders.h"

#include "dispatcher/e2b/fields.h"
#include "dispatcher/e2b/template_names.h"

#define EVERYWHERE "0.0.0.0/0"

struct e2b_network {
    bool has_internet, is_public, exposes_loopback;
    json_t *allow, *deny;
};

static const struct field network_fields[] = {
    {FIELD_AS("allow_internet_access", flag_or_true, e2b_network, has_internet)},
    {FIELD_AS("allowOut", list, e2b_network, allow), .item = &destination_field,
     .max = DESTINATIONS_MAX},
    {FIELD_AS("denyOut", list, e2b_network, deny), .item = &destination_field,
     .max = DESTINATIONS_MAX},
    {FIELD_AS("allowPublicTraffic", flag_or_true, e2b_network, is_public)},
    {FIELD_AS("exposeLocalhostPorts", flag_or_true, e2b_network, exposes_loopback)},
    {UNSUPPORTED("rules")},
    {UNSUPPORTED("egressProxy")},
    {UNSUPPORTED("dnsServers")},
    {UNSUPPORTED("maskRequestHost")},
    {UNSUPPORTED("httpsPorts")},
    {0},
};

static bool has_everywhere(const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (g_str_equal(json_string_value(json_array_get(list, i)), EVERYWHERE)) {
            return true;
        }
    }
    return false;
}

static bool check_network(const void *object, struct error *err)
{
    const struct e2b_network *network = object;
    if (json_array_size(network->deny) > 0 && !has_everywhere(network->deny)) {
        error_record(err, ERROR_INVALID,
                     "mayfly cannot deny single hosts; deny " EVERYWHERE " and list the others in "
                     "allowOut");
        return error_in_field(err, "denyOut");
    }
    return network->exposes_loopback || field_refuse(err) ||
           error_in_field(err, "exposeLocalhostPorts");
}

static const struct table network_table = {network_fields, sizeof(struct e2b_network),
                                           check_network};

/* As at E2B, allowOut only makes exceptions to what is denied. */
static json_t *write_network(const struct e2b_network *given, const struct project *project)
{
    struct network network = project->network;
    if (!given->has_internet || has_everywhere(given->deny)) {
        network = (struct network){json_array_size(given->allow) ? NETWORK_LISTED : NETWORK_NONE,
                                   given->allow};
    }
    return field_network.write(NULL, &network);
}

json_t *e2b_network_translate(json_t *request, const struct project *project, struct error *err)
{
    struct e2b_network network = {0};
    if (!table_read(&network_table, request, TYPING_STRICT, &network, err)) {
        return NULL;
    }
    if (!network.is_public) {
        error_record(err, ERROR_INVALID, "is chosen when a sandbox is created");
        error_record_field(err, "allowPublicTraffic");
        return NULL;
    }
    return write_network(&network, project);
}

json_t *e2b_network_describe(const struct live_order *order)
{
    const struct network *network = &order->job.network;
    json_t *denied = network->mode == NETWORK_INTERNET ? NULL : json_pack("[s]", EVERYWHERE);
    return json_pack("{sb sO* so*}", "allowPublicTraffic", order->is_public, "allowOut",
                     network->allow, "denyOut", denied);
}

struct e2b_order {
    const char *template;
    int64_t seconds, cores, memory_mib;
    bool pauses, wakes, has_internet;
    json_t *network, *metadata, *env;
};

static const struct field wake_fields[] = {
    {"enabled", &field_flag, .offset = 0},
    {0},
};
static const struct table wake_table = {wake_fields, sizeof(bool), NULL};

static const struct field order_fields[] = {
    {FIELD_AS("templateID", text, e2b_order, template), .rule = &tagged_name_rule,
     .fallback_text = BASE_TEMPLATE},
    {FIELD_AS("timeout", count, e2b_order, seconds), .fallback = E2B_USUAL_SECONDS,
     .max = LIVE_LONGEST_MS / SECOND_MS},
    {FIELD_AS("cpuCount", count, e2b_order, cores), .min = 1, .max = INT32_MAX},
    {FIELD_AS("memoryMB", count, e2b_order, memory_mib), .min = 1, .max = INT32_MAX},
    {FIELD_AS("autoPause", flag, e2b_order, pauses)},
    {FIELD_AS("autoResume", object, e2b_order, wakes), .table = &wake_table},
    {FIELD_AS("allow_internet_access", flag_or_true, e2b_order, has_internet)},
    {FIELD(any, e2b_order, network)},
    {FIELD(any, e2b_order, metadata)},
    {FIELD_AS("envVars", any, e2b_order, env)},
    {IGNORED("secure")},          /* every sandbox is */
    {IGNORED("autoPauseMemory")}, /* no pause keeps it */
    {IGNORED("mcp")},             /* the client starts the gateway itself */
    {UNSUPPORTED("iam")},
    {UNSUPPORTED("volumeMounts")},
    {UNSUPPORTED("pausedRetentionSeconds")},
    {0},
};
static const struct table order_table = {order_fields, sizeof(struct e2b_order), NULL};

static json_t *count_if_given(int64_t count)
{
    return count > 0 ? json_integer(count) : NULL;
}

json_t *e2b_order_translate(json_t *request, const struct project *project, struct error *err)
{
    struct e2b_order order = {0};
    struct e2b_network network = {0};
    json_auto_t *nothing = json_object();
    if (!table_read(&order_table, request, TYPING_STRICT, &order, err)) {
        return NULL;
    }
    if (!table_read(&network_table, order.network ?: nothing, TYPING_STRICT, &network, err)) {
        error_record_field(err, "network");
        return NULL;
    }
    network.has_internet &= order.has_internet;
    g_autofree char *template = e2b_template_name(order.template);
    return json_pack("{ss sI ss sb sb so sO* sO* s{so* so*}}", "template", template, "lifetime",
                     (json_int_t)MAX(order.seconds, 1), "on_expiry",
                     order.pauses ? "pause" : "kill", "wake", order.wakes, "public",
                     network.is_public, "network", write_network(&network, project), "metadata",
                     order.metadata, "env", order.env, "limits", "cpu", count_if_given(order.cores),
                     "memory", count_if_given(order.memory_mib * MIB));
}
