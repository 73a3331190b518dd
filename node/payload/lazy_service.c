/* Reads `lazy` of routes, and runs those that are `from: {open: ROUTE}`: the payloads of another
 * route's records, opened in order. */
#include <stdio.h>

#include "core/base/text.h"
#include "core/model/columns.h"
#include "core/model/extra.h"
#include "mesh/bookmarks.h"
#include "node/engine/plan.h"
#include "node/flow/item.h"
#include "node/payload/opening.h"

#define RETRY_NS WG_SECONDS(1)
#define DEFAULT_LEASE_NS WG_SECONDS(60)

typedef struct {
    wg_planned_route_t *route,
        *other; /* A lazy route and its chunks, or an output and its source. */
    wg_yaml_t *yaml;
    bool opens;
} planned_t;

typedef WG_VECTOR(planned_t *) config_t;

static wg_status_t resolve_chunks(void *context, wg_deployment_t *deployment,
                                  wg_planned_route_t *route, wg_error_t *error)
{
    wg_planned_route_t *headers = ((planned_t *)context)->route;
    WG_TRY(wg_deployment_resolve(deployment, headers, error));
    return wg_deployment_infer(route, headers->descriptor->identity.node, NULL, error);
}

static wg_status_t read_lazy(wg_yaml_t *yaml, wg_lazy_spec_t *spec, wg_error_t *error)
{
    spec->enabled = true;
    if (yaml->kind != WG_YAML_MAP)
        return wg_yaml_bool(yaml, NULL, &spec->enabled, error);
    WG_TRY(wg_yaml_duration(yaml, "lease", &spec->lease_ns, error));
    return wg_yaml_size(yaml, "max", &spec->max_bytes, error);
}

static wg_status_t declare_lazy(wg_deployment_t *deployment, planned_t *plan,
                                const wg_lazy_spec_t *spec, wg_error_t *error)
{
    wg_descriptor_t *headers = plan->route->descriptor;
    if (headers->identity.route.variant != WG_VARIANT_META ||
        headers->identity.route.plane != WG_PLANE_READ)
        return wg_yaml_fail_key(plan->yaml, error,
                                "only a read route of the meta variant can be lazy");
    wg_route_t name = wg_payload_route(&headers->identity.route);
    plan->other = wg_deployment_imply(deployment, &name, plan->yaml);
    wg_descriptor_t *chunks = plan->other->descriptor;
    chunks->retention = headers->retention;
    if (!headers->retention.retained)
        chunks->retention.max_age_ns = DEFAULT_LEASE_NS;
    if (spec->lease_ns)
        chunks->retention.max_age_ns = spec->lease_ns;
    if (spec->max_bytes)
        chunks->retention.max_bytes = spec->max_bytes;
    chunks->retention.retained = headers->schema.lazy = true;
    chunks->flow.lane = WG_LANE_PAYLOAD;
    headers->retention.payload_lease_ns = chunks->retention.max_age_ns;
    return wg_deployment_claim(
        plan->other, &(wg_claim_t){"payloads", WG_PRODUCER_TRANSFORM, resolve_chunks, plan}, error);
}

static wg_status_t resolve_opened(void *context, wg_deployment_t *deployment,
                                  wg_planned_route_t *route, wg_error_t *error)
{
    planned_t *plan = context;
    WG_TRY(plan->other ? wg_deployment_resolve(deployment, plan->other, error)
                       : wg_deployment_source(deployment, plan->yaml, &plan->other, error));
    const wg_descriptor_t *source = plan->other->descriptor;
    wg_deployment_edge(deployment, &source->identity.route, &route->descriptor->identity.route,
                       false, plan->yaml);
    route->descriptor->flow.lane = WG_LANE_PAYLOAD;
    return wg_deployment_infer(route, source->identity.node, NULL, error);
}

static planned_t *add(wg_deployment_t *deployment, config_t *config, planned_t plan)
{
    planned_t *kept = wg_arena_alloc(&deployment->arena, sizeof *kept);
    *kept = plan;
    WG_PUSH(*config, kept);
    return kept;
}

static wg_status_t declare_opened(wg_deployment_t *deployment, config_t *config, planned_t plan,
                                  wg_error_t *error)
{
    return wg_deployment_claim(
        plan.route,
        &(wg_claim_t){"open", WG_PRODUCER_TRANSFORM, resolve_opened, add(deployment, config, plan)},
        error);
}

static wg_planned_route_t *route_of(const wg_deployment_t *deployment, const wg_graph_port_t *port)
{
    return wg_deployment_route(deployment, &port->descriptor->identity.route);
}

static wg_status_t declare(wg_deployment_t *deployment, void **out, wg_error_t *error)
{
    config_t *config = *out = WG_NEW(config_t);
    for (size_t i = 0; i < deployment->routes.count; i++) {
        wg_planned_route_t *route = deployment->routes.items[i];
        wg_yaml_t *yaml = route->listed ? route->yaml : NULL, *lazy = wg_yaml_get(yaml, "lazy");
        wg_yaml_t *open = wg_yaml_get(wg_yaml_peek(yaml, "from"), "open");
        wg_lazy_spec_t spec = route->port ? route->port->lazy : (wg_lazy_spec_t){0};
        if (lazy)
            WG_TRY(read_lazy(lazy, &spec, error));
        planned_t plan = {route, NULL, lazy ? lazy : route->yaml};
        if (spec.enabled)
            WG_TRY(declare_lazy(deployment, add(deployment, config, plan), &spec, error));
        if (open)
            WG_TRY(declare_opened(deployment, config, (planned_t){route, NULL, open, true}, error));
    }
    const wg_graph_t *graph = wg_engine_graph(deployment);
    for (size_t i = 0; i < graph->ports.count; i++) {
        const wg_graph_port_t *port = graph->ports.items[i];
        if (!port->opens.id)
            continue;
        wg_planned_route_t *route = route_of(deployment, port);
        planned_t plan = {route, route_of(deployment, wg_graph_port(graph, port->opens.id)),
                          route->yaml, true};
        WG_TRY(declare_opened(deployment, config, plan, error));
    }
    return WG_OK;
}

/* Chunks are guarded as their headers are. */
static wg_status_t check(wg_deployment_t *deployment, void *context, wg_error_t *error)
{
    (void)deployment;
    (void)error;
    const config_t *config = context;
    for (size_t i = 0; i < config->count; i++) {
        const planned_t *plan = config->items[i];
        if (plan->opens || !plan->other)
            continue;
        wg_descriptor_t *chunks = plan->other->descriptor;
        chunks->security = plan->route->descriptor->security;
        chunks->security.redact.count = 0;
        chunks->visibility = plan->route->descriptor->visibility;
    }
    return WG_OK;
}

static void release(void *config)
{
    free(((config_t *)config)->items);
    free(config);
}

typedef struct {
    wg_link_t link;
    wg_node_t *node;
    wg_reader_t *reader;
    wg_writer_t *writer;
    uint64_t route_id, source_id;
    wg_cursor_t next; /* In the source. Epoch 0 until that is found. */
    bool remembers;   /* That is kept in the store, as one of its routes is retained. */
    wg_batch_t *batch;
    wg_records_t records;
    wg_record_t record;
    bool has_record;
    wg_payload_opening_t *opening;
    wg_task_t step;
} opener_t;

static wg_short_text_t key_of(const opener_t *self)
{
    wg_short_text_t key;
    snprintf(key.text, sizeof key.text, "open/%016llx%016llx", (unsigned long long)self->route_id,
             (unsigned long long)self->source_id);
    return key;
}

static void move_to(opener_t *self, wg_cursor_t next)
{
    self->next = next;
    if (self->remembers && next.epoch)
        wg_bookmark_save(self->node->store, key_of(self).text, next);
}

static void emit(opener_t *self, wg_batch_t *batch, wg_cursor_t next)
{
    wg_writer_write(self->writer, batch);
    move_to(self, next);
}

static void on_opened(void *context, const wg_error_t *error, wg_bytes_t payload)
{
    opener_t *self = context;
    self->opening = NULL;
    bool passing = error && (error->status == WG_UNAVAILABLE || error->status == WG_TIMEOUT ||
                             error->status == WG_LIMIT);
    if (passing || !wg_writer_has_room(self->writer)) {
        wg_task_after(&self->step, RETRY_NS);
        return;
    }
    wg_address_t parent = {self->source_id, self->batch->at};
    parent.at.offset += self->records.index - 1;
    wg_batch_t *batch;
    if (error) {
        wg_gap_t gap = {error->status == WG_GONE ? WG_GAP_EXPIRED : WG_GAP_DAMAGED, 1};
        batch = wg_batch_create_gap((wg_cursor_t){0}, 1, gap);
    } else {
        wg_record_t record = wg_record(payload);
        record.logical_ns =
            wg_event_time(wg_reader_state(self->reader)->descriptor, self->batch, &self->record);
        record.key = self->record.key;
        record.taints = self->record.taints;
        wg_builder_t builder = {0};
        wg_builder_add(&builder, &record);
        wg_builder_parents(&builder, (wg_parents_t){parent, 1});
        wg_builder_parents(
            &builder, (wg_parents_t){wg_records_root(&self->records, self->source_id), 1, true});
        batch = wg_builder_finish(&builder);
        wg_builder_free(&builder);
    }
    emit(self, batch, (wg_cursor_t){parent.at.epoch, parent.at.offset + 1});
    self->has_record = false;
    wg_task_soon(&self->step);
}

static void step(void *context)
{
    opener_t *self = context;
    const wg_read_state_t *state = wg_reader_state(self->reader);
    if (!self->next.epoch && state->descriptor)
        move_to(self, state->cursor);
    while (!self->opening && wg_writer_has_room(self->writer)) {
        if (self->has_record || (self->batch && wg_records_next(&self->records, &self->record))) {
            self->has_record = true;
            self->opening = wg_payload_open(
                wg_openings_of(self->node),
                wg_extra_bytes(self->record.extra, WG_EXTRA_PAYLOAD_REF), NULL, on_opened, self);
            return;
        }
        wg_batch_release(self->batch);
        self->batch = wg_reader_next(self->reader);
        if (!self->batch)
            return;
        wg_records_open(&self->records, self->batch);
        wg_gap_t gap = {WG_GAP_UPSTREAM, self->batch->gap.missing};
        if (self->batch->gap.cause)
            emit(self, wg_batch_create_gap((wg_cursor_t){0}, 1, gap), wg_batch_end(self->batch));
    }
}

static bool remembers(const planned_t *plan)
{
    return plan->other->descriptor->retention.retained ||
           plan->route->descriptor->retention.retained;
}

static opener_t *start_opener(wg_node_t *node, const planned_t *plan)
{
    const wg_descriptor_t *source = plan->other->descriptor;
    const wg_route_t *route = &plan->route->descriptor->identity.route;
    opener_t *self = WG_NEW(opener_t);
    *self = (opener_t){.node = node,
                       .route_id = wg_route_id(route),
                       .source_id = wg_route_id(&source->identity.route),
                       .remembers = remembers(plan)};
    wg_task_init(&self->step, node->loop, step, self);
    if (self->remembers)
        self->next = wg_bookmark_load(node->store, key_of(self).text);
    wg_read_spec_t spec = {source->identity.route,
                           self->next.epoch             ? WG_START_CURSOR
                           : source->retention.retained ? WG_START_FIRST
                                                        : WG_START_LIVE,
                           self->next,
                           .name = "open",
                           .changed = step,
                           .context = self};
    self->reader = wg_reader_open(node->mesh, &spec);
    self->writer = wg_writer_open(node->mesh, &(wg_write_spec_t){.route = *route,
                                                                 .producer = "open",
                                                                 .kind = WG_PRODUCER_TRANSFORM,
                                                                 .changed = step,
                                                                 .context = self});
    return self;
}

static void stop_opener(opener_t *self)
{
    wg_list_remove(&self->link);
    wg_opening_cancel(self->opening);
    wg_task_cancel(&self->step);
    wg_batch_release(self->batch);
    wg_reader_close(self->reader);
    wg_writer_close(self->writer);
    free(self);
}

typedef struct {
    wg_node_t *node;
    wg_list_t openers;
} service_t;

/* One between the same routes goes on undisturbed, unless either has refused it. */
static opener_t *keep_opener(wg_list_t *former, const planned_t *plan)
{
    WG_LIST_EACH (opener_t, self, former, link) {
        if (self->route_id != wg_route_id(&plan->route->descriptor->identity.route) ||
            self->source_id != wg_route_id(&plan->other->descriptor->identity.route) ||
            wg_reader_state(self->reader)->finished || wg_writer_state(self->writer)->failed)
            continue;
        self->remembers = remembers(plan);
        move_to(self, self->next);
        return self;
    }
    return NULL;
}

static void reload(void *state, const void *context)
{
    service_t *service = state;
    const config_t *config = context;
    wg_list_t former = {0};
    WG_LIST_EACH (opener_t, self, &service->openers, link)
        wg_list_append(&former, &self->link);
    for (size_t i = 0; i < config->count; i++) {
        const planned_t *plan = config->items[i];
        if (!plan->opens ||
            strcmp(plan->route->descriptor->identity.node, service->node->mesh->node) != 0)
            continue;
        opener_t *self = keep_opener(&former, plan);
        if (!self)
            self = start_opener(service->node, plan);
        wg_list_append(&service->openers, &self->link);
    }
    WG_LIST_EACH (opener_t, self, &former, link)
        stop_opener(self);
}

static wg_status_t start(wg_node_t *node, const void *config, void **state, wg_error_t *error)
{
    (void)error;
    service_t *service = *state = WG_NEW(service_t);
    service->node = node;
    reload(service, config);
    return WG_OK;
}

static void stop(void *state)
{
    reload(state, &(config_t){0});
    free(state);
}

const wg_service_t wg_lazy_service = {.name = "lazy",
                                      .order = 890,
                                      .declare = declare,
                                      .check = check,
                                      .release = release,
                                      .start = start,
                                      .reload = reload,
                                      .stop = stop};
