/* Applies each route's `middleware` on its owner, and splits the records of a lazy route. */
#include <stdio.h>

#include "core/base/text.h"
#include "core/graph/graph.h"
#include "core/model/compression.h"
#include "node/flow/item.h"
#include "node/flow/middleware.h"
#include "node/node.h"
#include "node/payload/split.h"

typedef struct {
    const wg_descriptor_t *descriptor;
    const wg_chain_plan_t *chain;
} planned_t;

typedef WG_VECTOR(planned_t) config_t;

typedef struct {
    wg_link_t link;
    wg_mesh_t *mesh;
    planned_t plan;
    wg_chain_t *chain;
    wg_splitter_t *splitter;
    wg_builder_t builder;
    WG_VECTOR(wg_lineage_t) lineage; /* The entries that cover the record read last. */
    wg_writer_t *promiser;           /* Writes nothing but watermarks. */
    int64_t newest_ns;
    wg_task_t promise;
    wg_hook_t steps, compression;
} treated_t;

static wg_status_t check(wg_deployment_t *deployment, void *context, wg_error_t *error)
{
    config_t *config = context;
    for (size_t i = 0; i < deployment->routes.count; i++) {
        const wg_planned_route_t *route = deployment->routes.items[i];
        planned_t planned = {route->descriptor};
        wg_chain_spec_t spec = {route->listed ? wg_yaml_get(route->yaml, "middleware") : NULL,
                                .at = route->yaml, .from = route->descriptor,
                                .into = route->descriptor};
        if (route->port) {
            spec.steps = route->port->middleware;
            spec.operators_applied = route->port->operators_applied;
        }
        WG_TRY(wg_chain_plan(deployment, &spec, &planned.chain, error));
        WG_TRY(wg_route_may_bear(route, wg_chain_adds(planned.chain),
                                 spec.list ? spec.list : spec.at, error));
        if (planned.chain || planned.descriptor->schema.lazy)
            WG_PUSH(*config, planned);
    }
    return WG_OK;
}

static wg_status_t declare(wg_deployment_t *deployment, void **config, wg_error_t *error)
{
    (void)deployment;
    (void)error;
    *config = WG_NEW(config_t);
    return WG_OK;
}

static void release(void *config)
{
    free(((config_t *)config)->items);
    free(config);
}

static void promise(void *context)
{
    treated_t *self = context;
    int64_t watermark_ns;
    if (!__builtin_sub_overflow(self->newest_ns, wg_chain_lateness(self->plan.chain),
                                &watermark_ns))
        wg_writer_watermark(self->promiser, watermark_ns);
}

/* Gives the record that was added last the parents of the one that was read last. */
static void keep_lineage(treated_t *self, wg_records_t *records, bool kept)
{
    for (wg_lineage_t entry; wg_records_next_begun(records, &entry);)
        WG_PUSH(self->lineage, entry);
    size_t count = 0;
    for (size_t i = 0; i < self->lineage.count; i++) {
        wg_parents_t parents;
        if (!wg_lineage_of(&self->lineage.items[i], records->index - 1, &parents))
            continue;
        self->lineage.items[count++] = self->lineage.items[i];
        if (kept)
            wg_builder_parents(&self->builder, parents);
    }
    self->lineage.count = count;
}

static uint64_t id_of(const treated_t *self)
{
    return wg_route_id(&self->plan.descriptor->identity.route);
}

static wg_short_text_t jumps_key(const treated_t *self)
{
    wg_short_text_t key;
    snprintf(key.text, sizeof key.text, "jumps/%016llx", (unsigned long long)id_of(self));
    return key;
}

static void save_state(const treated_t *self)
{
    if (self->chain)
        wg_chain_save(self->chain, self->mesh->store, id_of(self));
    const wg_jumps_t *jumps = wg_chain_jumps(self->chain);
    if (jumps)
        wg_store_put(self->mesh->store, wg_text(jumps_key(self).text), WG_KEY(*jumps));
}

static void load_state(const treated_t *self)
{
    if (!wg_chain_load(self->chain, self->mesh->store, id_of(self)))
        wg_log(self->mesh->loop, WG_LOG_WARNING,
               "the middleware of %s has lost some of its state, which is damaged",
               wg_route_short(&self->plan.descriptor->identity.route).text);
    wg_jumps_t *jumps = wg_chain_jumps(self->chain);
    wg_buffer_t value = {0};
    if (jumps && wg_store_get(self->mesh->store, wg_text(jumps_key(self).text), &value) == WG_OK &&
        value.size == sizeof *jumps)
        memcpy(jumps, value.data, value.size);
    wg_buffer_free(&value);
}

static wg_taints_t shared_taints(const treated_t *self, const wg_batch_t *batch)
{
    return batch->taints & ~wg_chain_repairs(self->plan.chain);
}

/* Middleware may enlarge records. Until this holds, a run has room for one more of any size. */
static bool must_cut(const wg_builder_t *run)
{
    enum { NUMBERS_BYTES = 40 }; /* A record's times, taints and sizes, at their longest. */
    return run->payload_bytes + run->side_bytes + (size_t)run->count * NUMBERS_BYTES >=
           (WG_BATCH_MAX_BYTES - WG_RECORD_MAX_BYTES) / 2;
}

/* Makes a run of the records that were kept last, which end before the batch's record `end`. */
static void finish_run(treated_t *self, const wg_batch_t *batch, uint64_t end, wg_queue_t *runs)
{
    wg_batch_t *run = wg_builder_finish(&self->builder);
    if (!run)
        return;
    run->origin = batch->origin;
    run->sequence = batch->sequence + end - run->count;
    run->ingest_ns = batch->ingest_ns;
    run->taints |= shared_taints(self, batch);
    wg_queue_push(runs, run);
}

static wg_batch_t *apply_chain(void *context, wg_batch_t *batch, wg_refusal_t *refusal)
{
    treated_t *self = context;
    const wg_descriptor_t *descriptor = self->plan.descriptor;
    wg_taints_t shared = shared_taints(self, batch);
    wg_error_t error;
    error.status = WG_OK;

    wg_records_t records;
    wg_records_open(&records, batch);
    self->lineage.count = 0;
    for (wg_record_t record; !error.status && wg_records_next(&records, &record);) {
        bool kept = wg_chain_apply(self->chain, batch, records.index - 1, &record, &error);
        if (kept) {
            self->newest_ns = WG_MAX(self->newest_ns, wg_event_time(descriptor, batch, &record));
            record.taints &= ~shared;
            wg_builder_add(&self->builder, &record);
        } else {
            finish_run(self, batch, records.index - 1, &refusal->runs);
        }
        refusal->left_out += !kept && !error.status;
        keep_lineage(self, &records, kept);
        if (must_cut(&self->builder))
            finish_run(self, batch, records.index, &refusal->runs);
    }
    finish_run(self, batch, batch->count, &refusal->runs);
    if (error.status)
        wg_fail(&refusal->error, error.status, "record %llu: %s",
                (unsigned long long)batch->sequence + records.index, error.message);
    wg_batch_release(batch);
    if (self->promiser)
        wg_task_soon(&self->promise);
    /* In one commit with the records, so a crash takes back both or neither. */
    if (descriptor->retention.retained)
        save_state(self);
    return NULL;
}

static wg_batch_t *compress(void *context, wg_batch_t *batch, wg_refusal_t *refusal)
{
    (void)refusal;
    return wg_batch_compress(batch, wg_chain_zstd_level(((treated_t *)context)->plan.chain));
}

static treated_t *start_route(wg_node_t *node, planned_t plan)
{
    const wg_route_t *route = &plan.descriptor->identity.route;
    treated_t *self = WG_NEW(treated_t);
    *self = (treated_t){.mesh = node->mesh,
                        .plan = plan,
                        .newest_ns = WG_NO_TIME,
                        .steps = {WG_HOOK_MIDDLEWARE, apply_chain, self},
                        .compression = {WG_HOOK_ENCODING, compress, self}};
    wg_task_init(&self->promise, node->loop, promise, self);
    bool promises = plan.chain && wg_chain_lateness(plan.chain) != WG_NO_TIME;
    if (promises || (plan.chain && wg_chain_has_steps(plan.chain))) {
        self->chain = wg_chain_create(plan.chain, node->loop, wg_route_short(route).text);
        load_state(self);
        wg_mesh_hook(node->mesh, route, &self->steps);
    }
    if (plan.chain && wg_chain_zstd_level(plan.chain))
        wg_mesh_hook(node->mesh, route, &self->compression);
    if (promises)
        self->promiser = wg_writer_open(
            node->mesh, &(wg_write_spec_t){.route = *route, .producer = "watermark"});
    if (plan.descriptor->schema.lazy)
        self->splitter = wg_splitter_create(node->mesh, plan.descriptor);
    return self;
}

static wg_status_t start(wg_node_t *node, const void *context, void **state, wg_error_t *error)
{
    (void)error;
    const config_t *config = context;
    wg_list_t *routes = *state = WG_NEW(wg_list_t);
    for (size_t i = 0; i < config->count; i++) {
        if (strcmp(config->items[i].descriptor->identity.node, node->mesh->node) == 0)
            wg_list_append(routes, &start_route(node, config->items[i])->link);
    }
    return WG_OK;
}

static void drain(void *state)
{
    WG_LIST_EACH (treated_t, self, (wg_list_t *)state, link)
        save_state(self);
}

static void stop(void *state)
{
    WG_LIST_EACH (treated_t, self, (wg_list_t *)state, link) {
        wg_mesh_unhook(&self->steps);
        wg_mesh_unhook(&self->compression);
        wg_task_cancel(&self->promise);
        wg_writer_close(self->promiser);
        wg_splitter_destroy(self->splitter);
        wg_chain_destroy(self->chain);
        wg_builder_free(&self->builder);
        free(self->lineage.items);
        free(self);
    }
    free(state);
}

/* Before any service that writes. */
const wg_service_t wg_middleware_service = {.name = "middleware",
                                            .order = 1,
                                            .declare = declare,
                                            .check = check,
                                            .release = release,
                                            .start = start,
                                            .drain = drain,
                                            .stop = stop};
