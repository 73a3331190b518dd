/* A graph as it is compiled: ports, and one flow for each derived route. Names have become dense
 * indexes here. Once connected, a flow does not change; pipeline.h runs one. */
#pragma once

#include <wiregraph/graph.h>

#include "core/base/varint.h"
#include "core/expression/expression.h"
#include "core/graph/run.h"
#include "core/model/descriptor.h"

enum { WG_KEY_FIELDS_MAX = 4, WG_FLOW_MAX_STEPS = 64, WG_FLOW_MAX_INPUTS = 128 };
enum { WG_MIDDLEWARE_MAX = 16 };

#define WG_MIXED_CLOCKS "mixed"
#define WG_DEFAULT_BUDGET_BYTES (UINT64_C(64) << 20)

/* With no fields, the key is the record's own if `opaque`, and otherwise there is none. */
struct wg_key {
    size_t count;
    size_t indexes[WG_KEY_FIELDS_MAX];
    wg_field_t fields[WG_KEY_FIELDS_MAX];
    bool opaque;
};

/* What is known of the records at one point of a flow. */
typedef struct {
    const wg_schema_t *schema;
    wg_key_t key;
    const char *clock;  /* May be WG_MIXED_CLOCKS. */
    wg_taints_t taints; /* The upper bound. */
    int64_t lateness_ns;
} wg_shape_t;

/* What a wg_port_spec_t points to that a descriptor has in another form. */
typedef struct {
    const char *copies[WG_COPIES_MAX + 1];
    wg_route_t aliases[WG_ALIASES_MAX + 1];
} wg_port_lists_t;

typedef struct wg_graph_port {
    wg_descriptor_t *descriptor;
    bool typed;   /* Its schema was declared, even if as raw bytes. */
    bool derived; /* A flow feeds it. */
    bool read;    /* A flow reads it, so it can no longer change. */
    bool claimed; /* Its deployment file gives it a source. */
    bool foreign; /* It came from `resolve` or wg_graph_adopt. */
    wg_key_t key; /* If derived. */
    wg_port_lists_t lists;
    /* For the node to plan. */
    const wg_middleware_t *middleware; /* May be NULL. */
    bool operators_applied;            /* Those among its middleware end its flow. */
    bool bounded;                      /* It declares its taints. */
    wg_lazy_spec_t lazy;
    wg_readable_t opens; /* Whose payloads it carries; may be none. */
} wg_graph_port_t;

typedef struct wg_flow wg_flow_t;

typedef struct wg_explanation {
    const char *topic, *text;
    struct wg_explanation *next;
} wg_explanation_t;

/* One operator of a flow. */
typedef struct {
    wg_setup_t setup; /* First, so that each leads to the other. */
    wg_graph_t *graph;
    wg_flow_t *flow;
    const wg_operator_t *op;
    const void *spec;
    /* Names its state: a hash of the operator, its parameters and the types that it stores. */
    uint64_t id;
    wg_shape_t input, side;
    const wg_key_t *output_key; /* NULL for the input's. */
    uint32_t side_input;        /* Among the flow's inputs; 0 if it has none. */
    uint32_t late_outlets[2];   /* By `side`; 0 if it has none. */
    bool metadata_only;         /* It reads no field. */
    bool screens_time;          /* What it drops may have a false time, and moves no watermark. */
    const wg_shortcut_t *shortcut; /* May be NULL. */
    wg_explanation_t *explanation;
} wg_flow_step_t;

typedef struct {
    const wg_descriptor_t *descriptor;
    uint64_t route_id;
    /* For an older version of the schema: its field for each of the flow's, or -1. Else NULL. */
    const int *older_fields;
    bool timed;   /* Its records should bring their own event time. */
    bool table;   /* To be read from its start. */
    bool awaited; /* And to its present end before the other inputs. */
} wg_flow_input_t;

typedef struct {
    const wg_descriptor_t *descriptor;
    wg_key_t key;
    const wg_flow_step_t
        *follows; /* For an outlet: the step whose watermark holds for it, or NULL. */
} wg_flow_output_t;

struct wg_flow {
    WG_VECTOR(wg_flow_input_t) inputs; /* The merged ones first, then second inputs. */
    size_t merged_count;
    const wg_schema_t *schema; /* Of the merged inputs. */
    bool closed;               /* Their payloads are dropped. */
    WG_VECTOR(wg_flow_step_t *) steps;
    WG_VECTOR(wg_flow_output_t) outputs; /* The derived route, then the outlets. */
    /* If the planner made it: the route whose join it is a part of. */
    const wg_descriptor_t *serves;
};

/* One link of a stream: an operator applied to `parent`, or with no operator the inputs. */
typedef struct {
    wg_stream_t parent;
    const wg_operator_t *op;
    const void *spec;
    void *origin; /* For whoever must place a failure; see `blame`. */
    const wg_readable_t *inputs;
    size_t input_count;
    bool closed;
} wg_stream_link_t;

struct wg_graph {
    wg_arena_t arena;
    WG_VECTOR(wg_graph_port_t *) ports; /* A handle is an index counted from 1. */
    WG_VECTOR(wg_stream_link_t) links;
    WG_VECTOR(wg_flow_t *) flows; /* Each after those that feed it. */
    WG_VECTOR(wg_schema_t *) schemas;
    wg_map_t ports_by_id;
    WG_VECTOR(const wg_port_spec_t *) namespaces, templates;
    struct wg_graph_mailbox *mailboxes; /* Lists in the arena; see core/flow/mailboxes.h. */
    struct wg_graph_edge *edges;

    /* Optional: finds a route that the graph lacks, and adopts it. */
    wg_status_t (*resolve)(void *context, const wg_route_t *route, wg_port_t *out,
                           wg_error_t *error);
    void *context;

    /* Where the last wg_graph_connect failed. Each may be NULL. */
    struct {
        void *origin;
        const char *parameter, *name; /* `name` is one of the parameter's assignments. */
    } blame;
};

/* The port of a descriptor that is still being filled in, and which connecting completes. */
wg_port_t wg_graph_adopt(wg_graph_t *graph, wg_descriptor_t *descriptor, bool typed);
/* NULL for a handle that is not of this graph. */
wg_graph_port_t *wg_graph_port(const wg_graph_t *graph, uint32_t id);
/* As wg_graph_declare, in no namespace. */
WG_NODISCARD wg_status_t wg_graph_declare_as_is(wg_graph_t *graph, const wg_port_spec_t *spec,
                                                wg_port_t *out, wg_error_t *error);
/* Fails unless it has all seven parts. */
WG_NODISCARD wg_status_t wg_route_check(const wg_route_t *route, wg_error_t *error);
/* A new descriptor of all in the spec but its middleware and laziness. */
WG_NODISCARD wg_status_t wg_port_spec_apply(const wg_port_spec_t *spec, wg_descriptor_t **out,
                                            wg_error_t *error);
/* The other way. Borrows the descriptor and `lists`. */
wg_port_spec_t wg_port_spec_of(const wg_descriptor_t *descriptor, wg_port_lists_t *lists);
/* Fails if there are too many, or it is of another plane. */
WG_NODISCARD wg_status_t wg_descriptor_add_alias(wg_descriptor_t *descriptor,
                                                 const wg_route_t *alias, wg_error_t *error);
wg_shape_t wg_port_shape(const wg_graph_port_t *port);

static inline const wg_descriptor_t *wg_flow_route(const wg_flow_t *flow)
{
    return flow->outputs.items[0].descriptor;
}

/* A deep copy, in the graph's arena. */
void *wg_spec_copy(wg_graph_t *graph, const wg_operator_t *op, const void *spec);
/* The same, each NULL for NULL. */
const char *wg_graph_keep_text(wg_graph_t *graph, const char *text);
const char *const *wg_graph_keep_names(wg_graph_t *graph, const char *const *names);
/* The steps of one list and then of another; either may be NULL. */
const wg_middleware_t *wg_graph_keep_steps(wg_graph_t *graph, const wg_middleware_t *first,
                                           const wg_middleware_t *second);
/* Of the name and of the parameters that are not WG_TUNING. */
uint64_t wg_spec_hash(const wg_graph_t *graph, const wg_operator_t *op, const void *spec);
bool wg_parameter_is_set(const wg_parameter_t *parameter, const void *spec);
/* The first parameter of that kind, or NULL. */
const wg_parameter_t *wg_parameter_find(const wg_operator_t *op, wg_parameter_kind_t kind);

/* Compiles one flow, with nothing left to plan. */
WG_NODISCARD wg_status_t wg_flow_compile(wg_graph_t *graph, wg_stream_t stream, wg_writable_t sink,
                                         wg_error_t *error);
/* Makes `port` an output of the flow, with records of that shape. */
WG_NODISCARD wg_status_t wg_flow_bind(wg_flow_t *flow, wg_graph_port_t *port,
                                      const wg_shape_t *shape, wg_flow_output_t *output,
                                      wg_error_t *error);

/* For `validate` of the built-in operators, beside what wiregraph/operator.h has. */

static inline wg_flow_step_t *wg_setup_step(wg_setup_t *setup)
{
    return (wg_flow_step_t *)setup;
}

/* Places the failure in `status`, if any, at a member of the spec, and returns it. */
wg_status_t wg_setup_blame(wg_setup_t *setup, const void *member, const char *name,
                           wg_status_t status);
/* Makes the step's state depend on one more thing. */
void wg_setup_depend(wg_setup_t *setup, uint64_t value);
/* The key of the named fields of `shape`, or its own key for NULL. */
WG_NODISCARD wg_status_t wg_shape_key(const wg_shape_t *shape, const char *const *names,
                                      wg_key_t *key, wg_error_t *error);
/* The same key in another schema; none if that lacks a field of it. */
wg_key_t wg_key_move(const wg_key_t *key, const wg_schema_t *schema);
/* A number is its eight bytes, the same for every width, and text follows its length. */
static inline void wg_key_append(const wg_key_t *key, const wg_item_t *item, wg_buffer_t *out)
{
    if (key->opaque)
        wg_buffer_append(out, item->key.data, item->key.size);
    for (size_t i = 0; i < key->count; i++) {
        const wg_value_t *value = &item->values[key->indexes[i]];
        if (wg_type_is_text(key->fields[i].type)) {
            wg_varint_put(out, value->bytes.size);
            wg_buffer_append(out, value->bytes.data, value->bytes.size);
        } else {
            wg_buffer_append(out, &value->u, sizeof value->u);
        }
    }
}

/* Takes a key of wg_stage_key apart: into `key->count` values, or into the item's own key. */
void wg_key_restore(const wg_key_t *key, wg_bytes_t bytes, wg_value_t *values, wg_item_t *item);
/* Its fields with commas between; "none" if it has none. In the graph's arena. */
const char *wg_key_text(wg_graph_t *graph, const wg_key_t *key);
/* The names of the marks likewise. */
const char *wg_taints_text(wg_graph_t *graph, wg_taints_t taints);
