/* A node's recent events: its audit trail, and the source of its debug streams. */
#pragma once

#include "node/query/facts.h"

/* Adds an AuditRow for each remembered event since that time that `facts` wants, oldest first.
 * One of an earlier run has no `age_ns`. */
void wg_audit_rows(wg_facts_t *facts, int64_t since_utc_ns);
/* Passes every event on to one listener; NULL stops that. */
void wg_audit_listen(wg_node_t *node, void (*listen)(void *context, const wg_event_t *event),
                     void *context);
