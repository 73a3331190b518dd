/* A deployment file, read and checked: one description of the whole mesh.
 *
 * Reading goes in this order, and each step takes the services by their `order`:
 *   1. `declare` of the services whose order is negative, which may rewrite the tree;
 *   2. mesh, nodes, schemas and routes;
 *   3. `declare` of the others, which add routes and claim them;
 *   4. the resolvers, each route after its sources; now every node and schema is known;
 *   5. `check`;
 *   6. the search for keys that nobody read, and for cycles. */
#pragma once

#include "core/model/descriptor.h"
#include "links/pipe.h"
#include "node/config/yaml.h"
#include "node/service.h"
#include "storage/store.h"

#define WG_DEFAULT_MESH "default"
enum { WG_NODES_MAX = 4096, WG_SCHEMAS_MAX = 4096, WG_ROUTES_MAX = 20000, WG_WARNINGS_MAX = 100 };

typedef struct {
    char name[WG_NAME_SIZE];
    char listen[WG_ADDRESS_SIZE]; /* Empty if it only dials out. */
    wg_store_spec_t store;
    wg_yaml_t *yaml;
} wg_planned_node_t;

typedef struct wg_planned_route wg_planned_route_t;

/* Works out a route's node and schema, with wg_deployment_source and wg_deployment_infer. */
typedef wg_status_t wg_route_resolver_t(void *context, wg_deployment_t *deployment,
                                        wg_planned_route_t *route, wg_error_t *error);

struct wg_planned_route {
    /* Services may change it until the file is read. `identity.node` is empty while unknown. */
    wg_descriptor_t *descriptor;
    wg_yaml_t *yaml; /* Where the file declares or implies it. */
    bool listed;     /* It is an entry of `routes:`, and `yaml` is that entry. */
    bool typed;      /* Its schema is settled, even if as raw bytes. */
    bool claimed;
    bool clock_carried; /* Its clock domain is that of its sources, and not declared. */
    bool bounded;       /* Its taints are declared, and not worked out. */
    const struct wg_graph_port *port; /* If a library declared it. */

    wg_route_resolver_t *resolver;
    void *resolver_context;
    enum { WG_UNRESOLVED, WG_RESOLVING, WG_RESOLVED } progress;
};

/* Records of `from` lead to records of `to`. */
typedef struct {
    wg_route_t from, to;
    bool boundary; /* A control loop, mailbox, delay or device ack: a cycle may pass here. */
    const wg_yaml_t *yaml;
} wg_planned_edge_t;

struct wg_deployment {
    char mesh[WG_NAME_SIZE];
    wg_yaml_t *yaml; /* The root. */
    WG_VECTOR(wg_planned_node_t) nodes;
    WG_VECTOR(wg_schema_t *) schemas;
    WG_VECTOR(wg_planned_route_t *) routes;
    WG_VECTOR(wg_planned_edge_t) edges;
    WG_VECTOR(char *) notes, warnings; /* See wg_deployment_note and wg_deployment_warn. */
    wg_arena_t arena;                  /* For whatever services want to live as long as this. */

    uint32_t references, resolving;
    bool met_cycle; /* Why resolving has just failed. */
    wg_map_t routes_by_text;
    WG_VECTOR(struct wg_service_config) configs;
};

/* Reads and checks the text; `path` is for messages and for relative paths. Empty text gives the
 * deployment of a node without a file. Errors read FILE:LINE:COLUMN: cause. */
WG_NODISCARD wg_status_t wg_deployment_parse(const char *path, wg_bytes_t text,
                                             wg_deployment_t **out, wg_error_t *error);
/* The same from a tree, which it takes even if it fails. */
WG_NODISCARD wg_status_t wg_deployment_read(wg_yaml_t *root, wg_deployment_t **out,
                                            wg_error_t *error);
wg_deployment_t *wg_deployment_retain(wg_deployment_t *deployment);
/* Accepts NULL. */
void wg_deployment_release(wg_deployment_t *deployment);

/* Completes `warnings`. It may block on the host, so it is not for a running node. */
void wg_deployment_advise(wg_deployment_t *deployment);

/* Each NULL if absent. */
const wg_planned_node_t *wg_deployment_node(const wg_deployment_t *deployment, const char *name);
wg_planned_route_t *wg_deployment_route(const wg_deployment_t *deployment, const wg_route_t *route);
/* "Name" is its highest version; "Name.v2" is that one. Borrowed. */
wg_schema_t *wg_deployment_schema(const wg_deployment_t *deployment, const char *name);
/* What the service's `declare` made. */
void *wg_deployment_config(const wg_deployment_t *deployment, const wg_service_t *service);

/* The rest is for services, while the file is being read. */

/* Getters like those of yaml.h. The name of a node of the file: */
WG_NODISCARD wg_status_t wg_deployment_read_node(const wg_deployment_t *deployment, wg_yaml_t *yaml,
                                                 const char *key, char out[WG_NAME_SIZE],
                                                 wg_error_t *error);
/* A schema by name, or written in place as {field: type}; NULL for `bytes`. Borrowed. */
WG_NODISCARD wg_status_t wg_deployment_read_schema(wg_deployment_t *deployment, wg_yaml_t *yaml,
                                                   const char *key, wg_schema_t **out,
                                                   wg_error_t *error);
/* A file's path, with a relative one taken from the deployment file's folder. */
WG_NODISCARD wg_status_t wg_deployment_read_path(wg_deployment_t *deployment, wg_yaml_t *yaml,
                                                 const char *key, const char **out,
                                                 wg_error_t *error);
/* HOST:PORT. */
WG_NODISCARD wg_status_t wg_deployment_read_address(wg_yaml_t *yaml, const char *key,
                                                    char out[WG_ADDRESS_SIZE], wg_error_t *error);
/* The index of a field of `schema`, which may be NULL; fails at `at`, listing those it has. */
WG_NODISCARD wg_status_t wg_deployment_field(const wg_schema_t *schema, const char *name,
                                             const wg_yaml_t *at, int *index, wg_error_t *error);
/* If `node` is empty, fills it with the file's only node, or fails at `at` if it has not one. */
WG_NODISCARD wg_status_t wg_deployment_default_node(const wg_deployment_t *deployment,
                                                    const wg_yaml_t *at, char node[WG_NAME_SIZE],
                                                    wg_error_t *error);

/* Adds a route that `at` implies. If `routes:` lists it too, as to retain it, gives that one.
 * Follow with wg_deployment_claim, which refuses a second source, unless clients publish to it. */
wg_planned_route_t *wg_deployment_imply(wg_deployment_t *deployment, const wg_route_t *route,
                                        wg_yaml_t *at);
/* Reads what an entry of `routes:` may say of its descriptor (node, schema, retain and so on)
 * from another map. */
WG_NODISCARD wg_status_t wg_deployment_read_descriptor(wg_deployment_t *deployment, wg_yaml_t *yaml,
                                                       wg_planned_route_t *route,
                                                       wg_error_t *error);

typedef struct {
    const char *producer; /* Cut to fit. NULL leaves the route open to clients. */
    wg_producer_kind_t kind;
    wg_route_resolver_t *resolver; /* Optional; called once. */
    void *context;
} wg_claim_t;

/* Makes the caller the route's one source. To find yours, look at wg_yaml_peek(route->yaml,
 * "from") of each listed route; claiming marks it as used, and one that nobody claims is refused.
 * `from: ROUTE` and lists of routes are the engine's; in a map, a key such as `device` tells. */
WG_NODISCARD wg_status_t wg_deployment_claim(wg_planned_route_t *route, const wg_claim_t *claim,
                                             wg_error_t *error);
/* For a resolver or a `check`: the route that the scalar `at` names, with its node and schema
 * known. Fails if the file has none such, naming the nearest. */
WG_NODISCARD wg_status_t wg_deployment_source(wg_deployment_t *deployment, wg_yaml_t *at,
                                              wg_planned_route_t **out, wg_error_t *error);
/* The same for a route in hand. */
WG_NODISCARD wg_status_t wg_deployment_resolve(wg_deployment_t *deployment,
                                               wg_planned_route_t *route, wg_error_t *error);
/* Gives the route this node unless it names its own or `node` is NULL, and this schema, which is
 * retained and may be NULL for raw bytes. Fails if it declares a schema with other fields. */
WG_NODISCARD wg_status_t wg_deployment_infer(wg_planned_route_t *route, const char *node,
                                             const wg_schema_t *schema, wg_error_t *error);

/* For a resolver whose route passes on the records of `source` as they are, once the route has its
 * node and schema. Unless it declares a clock domain it takes the source's, or is mixed if its
 * sources differ. A source that only a cycle through this route leads to is left out. */
WG_NODISCARD wg_status_t wg_deployment_carry_clock(wg_deployment_t *deployment,
                                                   wg_planned_route_t *route,
                                                   wg_planned_route_t *source, wg_error_t *error);

/* Once both are resolved: fails at `at` if such a route declares another domain (RFC 10.2). */
WG_NODISCARD wg_status_t wg_deployment_check_clock(const wg_planned_route_t *route,
                                                   const wg_planned_route_t *source,
                                                   const wg_yaml_t *at, wg_error_t *error);

/* A cycle of edges with no boundary is refused (RFC 11.5). */
void wg_deployment_edge(wg_deployment_t *deployment, const wg_route_t *from, const wg_route_t *to,
                        bool boundary, const wg_yaml_t *at);
/* A line for `check` to print, such as what a planner decided. */
void wg_deployment_note(wg_deployment_t *deployment, const char *format, ...) WG_PRINTF(2);
/* The same for what is valid and likely a mistake. Those past WG_WARNINGS_MAX are left out. */
void wg_deployment_warn(wg_deployment_t *deployment, const wg_yaml_t *at, const char *format, ...)
    WG_PRINTF(3);
