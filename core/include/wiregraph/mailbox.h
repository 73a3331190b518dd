/* Mailboxes and connections of a graph that a node runs; docs/mailboxes.md explains each setting.
 * In the specs, zero stands for the default. */
#ifndef WIREGRAPH_MAILBOX_H
#define WIREGRAPH_MAILBOX_H

#include <wiregraph/graph.h>

typedef struct {
    uint32_t id;
} wg_mailbox_t;

typedef enum {
    WG_MPSC_SERIAL = 1,
    WG_MPMC_UNIQUE,
    WG_MPMC_REPLICATED,
    WG_KEY_AFFINE
} wg_mailbox_delivery_t;

typedef enum {
    WG_FIFO = 1,
    WG_PRIORITY_STABLE,
    WG_WEIGHTED_FAIR,
    WG_ROUND_ROBIN_BY_PRODUCER,
    WG_KEYED_FIFO, /* Of each key, one record is out at a time. */
    WG_LATEST_ONLY,
    WG_UNORDERED,
} wg_mailbox_ordering_t;

/* Which source is read when several have records and room is short. */
typedef enum {
    WG_ARBITRATE_ROUND_ROBIN = 1,
    WG_ARBITRATE_WEIGHTED_FAIR,
    WG_ARBITRATE_STRICT_PRIORITY,
    WG_ARBITRATE_KEY_AFFINE,
} wg_arbitration_t;

/* What a full queue does. */
typedef enum {
    WG_PRESSURE_BLOCK = 1,
    WG_PRESSURE_DROP_OLDEST,
    WG_PRESSURE_DROP_NEWEST,
    WG_PRESSURE_COALESCE_LATEST,
    WG_PRESSURE_DEADLINE_DROP,
    WG_PRESSURE_SPILL_TO_STORE,
    WG_PRESSURE_REJECT_WRITE, /* For a mailbox only. */
    WG_PRESSURE_SAMPLE,       /* For a connection only, as is the next. */
    WG_PRESSURE_PRIORITY_QUEUE,
} wg_pressure_t;

typedef struct {
    wg_pressure_t pressure;
    uint64_t capacity_records, capacity_bytes, spill_bytes;
    int64_t deadline_ns;
    uint32_t sample_every;
    bool durable, transient; /* The second keeps a connection from a retained route in memory. */
    bool unsafe_unbounded;   /* In place of both capacities. */
    const char *key_field, *priority; /* The second is an expression. */
    uint64_t reserved[4];
} wg_queue_spec_t;

typedef struct {
    const char *name, *node;   /* Required, as is `delivery`. */
    const wg_schema_t *schema; /* NULL for raw bytes. */
    wg_mailbox_delivery_t delivery;
    wg_mailbox_ordering_t ordering;
    wg_arbitration_t arbitration;
    wg_queue_spec_t queue;
    const char *const *groups; /* Ending with NULL. */
    int64_t lease_ns;
    uint32_t attempts;
    bool drops_poison, may_deadlock;
    wg_lane_t lane;
    uint64_t reserved[8];
} wg_mailbox_spec_t;

/* The bundles of RFC E.10, as members of that spec: {"motors", "mast", WG_BUNDLE_CONTROL_LANE}. */
#define WG_BUNDLE_CONTROL_LANE                                                                     \
    .delivery = WG_MPSC_SERIAL, .ordering = WG_PRIORITY_STABLE, .lane = WG_LANE_CONTROL
#define WG_BUNDLE_UNIQUE_PER_MESSAGE                                                               \
    .delivery = WG_MPMC_UNIQUE, .ordering = WG_WEIGHTED_FAIR, .lane = WG_LANE_CONTROL

typedef struct {
    wg_queue_spec_t queue;     /* Between two routes. */
    uint32_t weight, priority; /* Into a mailbox. */
    uint32_t group, window;    /* Out of one; `group` is an index of its groups. */
    const wg_middleware_t *middleware;
    uint64_t reserved[4];
} wg_edge_spec_t;

/* The specs are checked together with the deployment file. */
WG_API WG_NODISCARD wg_status_t wg_mailbox_add(wg_graph_t *graph, const wg_mailbox_spec_t *spec,
                                               wg_mailbox_t *out, wg_error_t *error);
WG_API wg_writable_t wg_mailbox_ingress(const wg_graph_t *graph, wg_mailbox_t mailbox);
WG_API wg_readable_t wg_mailbox_egress(const wg_graph_t *graph, wg_mailbox_t mailbox);

/* None if it drops poison. */
WG_API wg_readable_t wg_mailbox_poison(const wg_graph_t *graph, wg_mailbox_t mailbox);

/* Passes the records of a route or an egress to another route or an ingress. `spec` may be NULL. */
WG_API WG_NODISCARD wg_status_t wg_edge_add(wg_graph_t *graph, wg_readable_t source,
                                            wg_writable_t sink, const wg_edge_spec_t *spec,
                                            wg_error_t *error);

/* Settings for the connections between routes that do not give their own: those into a sink come
 * first, then those out of a source, and last all. Each overrides the file's `inbound`, `outbound`
 * or `edges`, and takes no key or priority. */
WG_API WG_NODISCARD wg_status_t wg_writable_edge_defaults(wg_graph_t *graph, wg_writable_t sink,
                                                          const wg_queue_spec_t *spec,
                                                          wg_error_t *error);
WG_API WG_NODISCARD wg_status_t wg_readable_edge_defaults(wg_graph_t *graph, wg_readable_t source,
                                                          const wg_queue_spec_t *spec,
                                                          wg_error_t *error);
WG_API WG_NODISCARD wg_status_t wg_graph_edge_defaults(wg_graph_t *graph,
                                                       const wg_queue_spec_t *spec,
                                                       wg_error_t *error);

#endif
