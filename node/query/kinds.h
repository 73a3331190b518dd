/* The phases of each kind of query; see wg_query_kind_t. */
#pragma once

#include "node/query/job.h"

/* structure.c: what exists. */
wg_phase_t wg_members_lead, wg_catalog_part, wg_catalog_finish, wg_describe_part,
    wg_describe_finish, wg_topology_part, wg_explain_part;
/* Every edge into or out of a route of this node, as TopologyRows. The caller owns the array. */
json_t *wg_local_edges(wg_node_t *node);
/* Why this node cannot reach the owner of a route that it reads or writes, or NULL. */
const wg_error_t *wg_link_trouble(wg_mesh_t *mesh, const wg_route_facts_t *facts,
                                  const char **owner);

/* flow.c: how it is moving. */
wg_phase_t wg_stats_part, wg_counters_part, wg_watermarks_part, wg_buffers_part, wg_credits_part,
    wg_subscribers_part, wg_writers_part, wg_audit_part, wg_shadow_finish;

/* Of a reader or writer on a link. */
bool wg_party_lacks_credit(const wg_party_facts_t *party);

/* What the caller may see of a borrowed batch, as a new reference; NULL if nothing. */
wg_batch_t *wg_query_admit(wg_query_t *query, const wg_descriptor_t *descriptor,
                           const wg_batch_t *batch);
/* Fails the query if a scan of its one route was refused, or the caller may not see that route. */
void wg_query_check_scan(wg_query_t *query, const wg_read_state_t *state);

/* records.c, payload.c and history.c: what routes hold. */
wg_phase_t wg_latest_lead, wg_latest_finish, wg_replay_lead, wg_watch_lead, wg_payload_lead,
    wg_gaps_lead, wg_gaps_part, wg_taints_part;

wg_phase_t wg_validate_part, wg_validate_finish;
wg_phase_t wg_trace_lead, wg_trace_finish, wg_trace_step_part;
wg_phase_t wg_why_lead, wg_why_finish, wg_causes_part;
