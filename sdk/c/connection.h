/* The inside of a connection. */
#pragma once

#include <wiregraph/client.h>

#include "core/base/text.h"
#include "core/graph/graph.h"
#include "node/host/client.h"

struct wg_connection {
    wg_arguments_t arguments;
    wg_client_t client;
    wg_list_t senders, receivers, takers;
    wg_receiver_t *latest, *describing; /* Among those; each may be NULL. */
    wg_port_spec_t description;
    wg_port_lists_t lists;
};

/* Fails with WG_TIMEOUT once `deadline_ns` has passed. */
WG_NODISCARD wg_status_t wg_connection_wait(wg_connection_t *connection, int64_t deadline_ns,
                                            const char *what, wg_error_t *error);
int64_t wg_deadline_after(int64_t timeout_ns);
/* Hands each sender's batch to its publication. */
void wg_senders_flush(wg_list_t *senders);
void wg_senders_close(wg_list_t *senders);
void wg_receivers_close(wg_list_t *receivers);
void wg_takers_close(wg_list_t *takers);

/* NULL for a port without fields. */
WG_NODISCARD wg_status_t wg_port_schema(const wg_route_t *route, const wg_field_t *fields,
                                        size_t count, wg_schema_t **out, wg_error_t *error);
/* Fails unless the route carries what a port of that schema expects. */
WG_NODISCARD wg_status_t wg_port_check(const wg_schema_t *schema, const wg_descriptor_t *descriptor,
                                       wg_error_t *error);
