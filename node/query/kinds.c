#include "node/query/kinds.h"

static const wg_query_kind_t kinds[] = {
    {"members", WG_MAY_READ, .lead = wg_members_lead, .order = "name"},
    {"catalog", WG_MAY_READ, wg_catalog_part, .finish = wg_catalog_finish, .order = "route node",
     .from_owners = true},
    {"describe_route", WG_MAY_READ, wg_describe_part, .finish = wg_describe_finish,
     .order = "route", .from_owners = true},
    {"topology", WG_MAY_READ, wg_topology_part, .order = "type route from to node"},
    {"explain", WG_MAY_DEBUG, wg_explain_part, WG_FACTS_EXPLANATIONS, .order = "route node"},
    {"validate_graph", WG_MAY_VALIDATE, wg_validate_part, .finish = wg_validate_finish,
     .order = "level route node check"},

    {"stats", WG_MAY_DEBUG, wg_stats_part, .order = "route node"},
    {"counters", WG_MAY_DEBUG, wg_counters_part, .order = "name node"},
    {"watermarks", WG_MAY_DEBUG, wg_watermarks_part, WG_FACTS_WATERMARKS,
     .order = "route input partition node"},
    {"buffers", WG_MAY_DEBUG, wg_buffers_part, WG_FACTS_BUFFERS, .order = "route node kind name"},
    {"credits", WG_MAY_DEBUG, wg_credits_part, WG_FACTS_CREDITS, .order = "route node name"},
    {"subscribers", WG_MAY_DEBUG, wg_subscribers_part, .order = "route node name", .audits = true},
    {"writers", WG_MAY_DEBUG, wg_writers_part, .order = "route node name", .audits = true},
    {"shadow", WG_MAY_READ, NULL, WG_FACTS_SHADOWS, .finish = wg_shadow_finish, .order = "route",
     .from_owners = true},
    {"audit", WG_MAY_DEBUG, wg_audit_part, .order = "time node", .audits = true},

    {"latest", WG_MAY_READ, .lead = wg_latest_lead, .finish = wg_latest_finish},
    {"replay", WG_MAY_REPLAY, .lead = wg_replay_lead, .needs_route = true},
    {"watch", WG_MAY_READ, .lead = wg_watch_lead, .needs_route = true},
    {"payload", WG_MAY_OPEN_PAYLOAD, .lead = wg_payload_lead},
    {"gaps", WG_MAY_READ, wg_gaps_part, .lead = wg_gaps_lead, .order = "route"},
    {"taints", WG_MAY_DEBUG, wg_taints_part, WG_FACTS_TAINTS, .order = "route scope",
     .from_owners = true, .audits = true},

    {"trace", WG_MAY_DEBUG, .lead = wg_trace_lead, .finish = wg_trace_finish, .one_page = true},
    {"trace_step", WG_MAY_DEBUG, wg_trace_step_part, .internal = true},
    {"why", WG_MAY_DEBUG, .lead = wg_why_lead, .finish = wg_why_finish, .needs_route = true,
     .one_page = true},
    {"causes", WG_MAY_DEBUG, wg_causes_part, WG_FACTS_CAUSES, .internal = true},
};

const wg_query_kind_t *wg_query_kind(const char *name)
{
    for (size_t i = 0; i < WG_COUNT(kinds); i++) {
        if (strcmp(kinds[i].name, name) == 0)
            return &kinds[i];
    }
    return NULL;
}
