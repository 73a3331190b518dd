/* Matches what a board announces with the deployment file, and declares the rest. */
#include <wiregraph/arq.h>

#include "core/base/text.h"
#include "mesh/catalog.h"
#include "node/devices/agent.h"
#include "node/devices/packed.h"
#include "node/format/fields.h"

static bool is_write(const wg_binding_spec_t *spec)
{
    return spec->route.plane == WG_PLANE_WRITE;
}

/* The variants of its routes run from that of `spec->route` to this one. */
static wg_variant_t last_variant(const wg_binding_spec_t *spec)
{
    return is_write(spec) ? WG_VARIANT_ACK : spec->route.variant;
}

static void on_writer(void *context)
{
    wg_task_soon(&((wg_board_t *)context)->progress);
}

static wg_board_channel_t *open_channel(wg_board_t *board, const wg_binding_spec_t *spec,
                                        bool planned)
{
    wg_node_t *node = board->device->node;
    wg_board_channel_t *channel = WG_NEW(wg_board_channel_t);
    *channel = (wg_board_channel_t){
        .board = board, .planned = planned, .number = -1, .spec = *spec, .last_ns = WG_NO_TIME};
    wg_schema_retain(spec->schema);
    wg_schema_retain(spec->state);
    wg_list_append(&board->channels, &channel->link);
    if (spec->state)
        channel->binding = wg_binding_create(node, spec,
                                             &(wg_actuator_t){.send = wg_board_send,
                                                              .context = channel,
                                                              .remembers_ids = true,
                                                              .delivers = true});
    else
        wg_spout_open(&channel->spout, node->mesh, &spec->route, board->device->plan->name,
                      WG_PRODUCER_FIRMWARE_AGENT, on_writer, board);
    return channel;
}

void wg_board_open_channels(wg_board_t *board)
{
    const wg_device_plan_t *plan = board->device->plan;
    WG_LIST_EACH (wg_input_plan_t, input, &plan->inputs, link)
        open_channel(board, &(wg_binding_spec_t){.route = input->route, .schema = input->schema},
                     true);
    WG_LIST_EACH (wg_write_plan_t, write, &plan->writes, in_device)
        open_channel(board, &write->binding, true);
}

void wg_board_close_channel(wg_board_channel_t *channel)
{
    const wg_binding_spec_t *spec = &channel->spec;
    wg_node_t *node = channel->board->device->node;
    wg_binding_destroy(channel->binding);
    wg_spout_close(&channel->spout);
    for (wg_variant_t variant = spec->route.variant;
         !channel->planned && variant <= last_variant(spec); variant++) {
        wg_route_t route = wg_route_with(spec->route, variant);
        if (!wg_deployment_route(node->deployment, &route))
            wg_mesh_undeclare(node->mesh, &route);
    }
    wg_schema_release((wg_schema_t *)spec->schema);
    wg_schema_release((wg_schema_t *)spec->state);
    wg_list_remove(&channel->link);
    free(channel);
}

static wg_status_t declare_routes(const wg_board_t *board, const wg_binding_spec_t *spec,
                                  wg_error_t *error)
{
    const wg_device_plan_t *plan = board->device->plan;
    wg_node_t *node = board->device->node;
    for (wg_variant_t variant = spec->route.variant; variant <= last_variant(spec); variant++) {
        wg_route_t route = wg_route_with(spec->route, variant);
        const wg_listing_t *listing =
            wg_catalog_find(node->mesh->catalog, wg_route_text(&route).text);
        if (listing && (strcmp(listing->node, node->mesh->node) != 0 ||
                        wg_mesh_descriptor(node->mesh, &route)))
            return wg_fail(error, WG_CONFLICT, "%s has another source, on %s",
                           wg_route_short(&route).text, listing->node);
    }
    for (wg_variant_t variant = spec->route.variant; variant <= last_variant(spec); variant++) {
        wg_route_t route = wg_route_with(spec->route, variant);
        wg_descriptor_t *descriptor = wg_descriptor_create(&route, node->mesh->node);
        if (is_write(spec)) {
            wg_binding_describe(spec, descriptor);
        } else {
            descriptor->schema.type = wg_schema_retain(spec->schema);
            descriptor->identity.producer_kind = WG_PRODUCER_FIRMWARE_AGENT;
            WG_SET_TEXT(descriptor->identity.producer, plan->name);
        }
        WG_SET_TEXT(descriptor->environment.transport, wg_link_class_names[plan->link.class]);
        WG_SET_TEXT(descriptor->environment.device_class, "agent");
        descriptor->ordering.resequence_window =
            plan->link_plan.resequences ? WG_ARQ_MAX_WINDOW : 0;
        wg_mesh_declare(node->mesh, descriptor);
        wg_descriptor_release(descriptor);
    }
    return WG_OK;
}

static bool same_shape(const wg_binding_spec_t *a, const wg_binding_spec_t *b)
{
    return wg_schema_equal(a->schema, b->schema) && wg_schema_equal(a->state, b->state) &&
           a->action == b->action;
}

/* Makes room for a new channel at the cost of one that an earlier firmware announced. */
static void forget_one(wg_board_t *board)
{
    WG_LIST_EACH (wg_board_channel_t, channel, &board->channels, link) {
        if (!channel->planned && channel->number < 0) {
            wg_board_close_channel(channel);
            return;
        }
    }
}

static wg_status_t find_channel(wg_board_t *board, const wg_binding_spec_t *spec,
                                wg_board_channel_t **out, wg_error_t *error)
{
    WG_LIST_EACH (wg_board_channel_t, channel, &board->channels, link) {
        if (!wg_route_equal(&channel->spec.route, &spec->route))
            continue;
        if (channel->number >= 0)
            return wg_fail(error, WG_CONFLICT, "it announces %s twice",
                           wg_route_short(&spec->route).text);
        *out = channel;
        if (same_shape(&channel->spec, spec))
            return WG_OK;
        if (channel->planned)
            return wg_fail(error, WG_CONFLICT,
                           "its fields or mode for %s are not those of the deployment file",
                           wg_route_short(&spec->route).text);
        wg_board_close_channel(channel);
    }
    if (board->channels.count >= 2 * (size_t)WG_AGENT_MAX_CHANNELS)
        forget_one(board);
    WG_TRY(declare_routes(board, spec, error));
    *out = open_channel(board, spec, false);
    return WG_OK;
}

static wg_status_t read_fields(const char *name, const char *text, const wg_schema_t **out,
                               wg_error_t *error)
{
    wg_schema_t *schema;
    WG_TRY(wg_fields_parse_schema(name, text, &schema, error));
    *out = schema;
    return wg_packed_fits(schema)
               ? WG_OK
               : wg_fail(error, WG_INVALID, "only the last field may be a string or bytes");
}

static wg_status_t read_spec(wg_bytes_t body, wg_binding_spec_t *spec, wg_error_t *error)
{
    const char *texts[3];
    for (size_t i = 0; i < WG_COUNT(texts); i++) {
        const uint8_t *end = body.size ? memchr(body.data, 0, body.size) : NULL;
        if (!end)
            return wg_fail(error, WG_INVALID, "an announcement is malformed");
        texts[i] = (const char *)body.data;
        body = wg_bytes(end + 1, body.size - (size_t)(end + 1 - body.data));
    }
    WG_TRY(wg_route_parse(texts[0], &spec->route, error));
    if (is_write(spec) ? spec->route.variant != WG_VARIANT_REQUEST
                       : spec->route.plane != WG_PLANE_READ)
        return wg_fail(error, WG_INVALID, "a board has only read routes and write requests, not %s",
                       texts[0]);
    WG_TRY(read_fields("Announced", texts[1], &spec->schema, error));
    return is_write(spec)
               ? read_fields("Announced", *texts[2] ? texts[2] : texts[1], &spec->state, error)
               : WG_OK;
}

wg_status_t wg_board_announce(wg_board_t *board, wg_bytes_t body, wg_error_t *error)
{
    if (body.size < 2 || body.data[0] >= WG_AGENT_MAX_CHANNELS || board->numbered[body.data[0]])
        return wg_fail(error, WG_INVALID, "an announcement is malformed");
    uint8_t number = body.data[0], flags = body.data[1];
    wg_binding_spec_t spec = wg_binding_spec_default(&(wg_route_t){0});
    spec.device = board->device->plan->name;
    spec.action = flags & WG_AGENT_ACTION;
    spec.confirm = WG_CONFIRM_ACK;
    spec.reports = true;
    wg_board_channel_t *channel = NULL;
    wg_status_t status = read_spec(wg_bytes(body.data + 2, body.size - 2), &spec, error);
    if (status == WG_OK)
        status = find_channel(board, &spec, &channel, error);
    wg_schema_release((wg_schema_t *)spec.schema);
    wg_schema_release((wg_schema_t *)spec.state);
    if (status != WG_OK || !channel)
        return status;
    board->numbered[number] = channel;
    channel->number = number;
    channel->taints = (flags & WG_AGENT_SAMPLED ? WG_DELIVERY_SAMPLED : 0) |
                      (flags & WG_AGENT_COALESCED ? WG_DELIVERY_COALESCED : 0);
    if (channel->binding && board->rebooted)
        wg_binding_device_restarted(channel->binding);
    if (channel->binding)
        wg_binding_link(channel->binding, true);
    return WG_OK;
}
