/* The mailboxes and connections that a graph has been given, for the node to plan. */
#pragma once

#include <wiregraph/mailbox.h>

#include "core/model/descriptor.h"

typedef struct wg_graph_mailbox {
    wg_mailbox_spec_t spec;
    wg_port_t ingress, egress, poison;
    struct wg_graph_mailbox *next;
} wg_graph_mailbox_t;

/* With either end zero, it is the defaults of the edges that have the other. */
typedef struct wg_graph_edge {
    wg_edge_spec_t spec;
    wg_route_t from, to;
    struct wg_graph_edge *next;
} wg_graph_edge_t;

enum { WG_CAPACITY_MAX = 100000000 };

/* The route "ingress", "egress" or "poison" of the mailbox `name`. */
wg_route_t wg_mailbox_route(const char *name, const char *stream);
