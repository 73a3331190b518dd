/* A WireGraph client on a node's Unix socket. The topic T is the route read.raw.bench.load.T. */
#include <stdio.h>

#include "client.h"
#include "core/model/columns.h"
#include "links/channel.h"
#include "links/host/sockets.h"

const size_t client_window_bytes = 0;

static wg_poller_t poller;
static wg_publication_t *publication;
static wg_subscription_t *subscription;
static wg_builder_t builder;
static on_record_t *deliver;

static wg_pipe_t *dial(void *path)
{
    return wg_unix_dial(&poller, path);
}

static wg_route_t route_of(const char *topic)
{
    char text[WG_ROUTE_TEXT_SIZE];
    snprintf(text, sizeof text, "read.raw.bench.load.%s", topic);
    wg_route_t route;
    wg_error_t error;
    if (wg_route_parse(text, &route, &error) != WG_OK)
        die(topic, error.message);
    return route;
}

void client_open(const char *address, const char *publishes, const char *reads, bool durable,
                 on_record_t *on_record)
{
    wg_error_t error;
    wg_memory_tune();
    if (wg_poller_init(&poller, &error) != WG_OK)
        die(address, error.message);
    wg_channel_t *channel = wg_channel_create(
        &poller.loop, &(wg_channel_spec_t){.dial = dial, .context = (void *)address});
    deliver = on_record;
    if (reads)
        subscription = wg_subscription_open(
            channel, &(wg_read_spec_t){.route = route_of(reads),
                                       .start = durable ? WG_START_FIRST : WG_START_LIVE});
    if (!publishes)
        return;
    wg_write_spec_t spec = {.route = route_of(publishes), .producer = "bench"};
    wg_descriptor_t *descriptor = wg_descriptor_create(&spec.route, "any");
    descriptor->retention.retained = durable;
    descriptor->flow.stall_ns = WG_SECONDS(60);
    spec.declare = descriptor;
    publication = wg_publication_open(channel, &spec);
    wg_descriptor_release(descriptor);
    while (!wg_publication_state(publication)->descriptor)
        wg_poller_step(&poller, WG_NEVER);
}

static void await_node(void)
{
    if (wg_publication_state(publication)->failed)
        die("publishing", wg_publication_state(publication)->error.message);
    wg_poller_step(&poller, WG_NEVER);
}

void client_flush(void)
{
    if (!builder.count)
        return;
    while (!wg_publication_has_room(publication))
        await_node();
    wg_publication_write(publication, wg_builder_finish(&builder));
    wg_loop_turn(&poller.loop, poller.loop.now_ns);
}

void client_publish(const uint8_t *data, size_t size)
{
    wg_record_t record = wg_record(wg_bytes(data, size));
    wg_builder_add(&builder, &record);
    if (wg_builder_full(&builder))
        client_flush();
}

void client_settle(void)
{
    client_flush();
    const wg_write_state_t *state = wg_publication_state(publication);
    while (state->settled < state->written)
        await_node();
}

void client_receive(void)
{
    wg_batch_t *batch = wg_subscription_next(subscription);
    if (!batch) {
        wg_poller_step(&poller, poller.loop.now_ns + WG_MS(100));
        batch = wg_subscription_next(subscription);
    }
    for (; batch; batch = wg_subscription_next(subscription)) {
        if (batch->gap.cause)
            die("a gap", wg_gap_explanation(batch->gap.cause));
        wg_records_t records;
        wg_records_open(&records, batch);
        for (wg_record_t record; wg_records_next(&records, &record);)
            deliver(record.payload.data, record.payload.size);
        wg_batch_release(batch);
    }
}
