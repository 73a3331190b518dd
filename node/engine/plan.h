/* The engine's part of a deployment file: `libraries:`, and `from:` and `ops:` of each route. */
#pragma once

#include "core/graph/graph.h"
#include "node/config/deployment.h"

typedef struct {
    wg_deployment_t *deployment;
    wg_graph_t *graph; /* Shares its descriptors with the deployment. */
    WG_VECTOR(const wg_operator_t *) operators;
    WG_VECTOR(wg_graph_t *) step_graphs;     /* Of the operators that are middleware. */
    size_t published_ports, published_flows; /* How many the deployment has been told of. */
} wg_engine_plan_t;

extern const wg_service_t wg_engine_service;
/* Those of the NAME_operator.c files, ending with NULL. */
extern const wg_operator_t *const wg_operators[];

/* The service's `declare`, `check` and `release`. */
wg_status_t wg_engine_declare(wg_deployment_t *deployment, void **config, wg_error_t *error);
wg_status_t wg_engine_check(wg_deployment_t *deployment, void *config, wg_error_t *error);
void wg_engine_release(void *config);

/* The operator that an item of `ops:` names, and the value that holds its settings. */
WG_NODISCARD wg_status_t wg_engine_read_operator(const wg_engine_plan_t *plan, wg_yaml_t *item,
                                                 const wg_operator_t **op, wg_yaml_t **settings,
                                                 wg_error_t *error);
/* Fills a spec of the operator, in the graph's arena. */
WG_NODISCARD wg_status_t wg_engine_read_spec(wg_engine_plan_t *plan, const wg_operator_t *op,
                                             wg_yaml_t *settings, void **spec, wg_error_t *error);
/* A mark or a list of them. */
WG_YAML_GETTER(wg_yaml_taints, wg_taints_t *out);

/* With all that the libraries have added. */
const wg_graph_t *wg_engine_graph(const wg_deployment_t *deployment);
/* The port of a route of the deployment. */
wg_port_t wg_engine_port(wg_engine_plan_t *plan, const wg_planned_route_t *route);

/* For a resolver: makes the stream the source of the route. `at` stands for the edges it adds. */
WG_NODISCARD wg_status_t wg_engine_connect(wg_engine_plan_t *plan, wg_stream_t stream,
                                           wg_planned_route_t *route, wg_yaml_t *at,
                                           wg_error_t *error);
/* The resolver of an outlet, which is settled with the route in `context` whose flow feeds it. */
wg_route_resolver_t wg_engine_resolve_outlet;

/* Loads a shared library for good, and gives its `wg_library`. */
WG_NODISCARD wg_status_t wg_library_load(const char *path, const wg_library_t **out,
                                         wg_error_t *error);
