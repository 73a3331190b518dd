/* Slow sensors: SOCKET ROUTES RATE COUNT publishes COUNT records of 64 bytes, one to a batch, to
 * that many retained routes in turn, at RATE a second in all. It reads each one back and checks it.
 * It prints "ready" once the routes are open, and begins when its standard input ends. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/model/columns.h"
#include "links/channel.h"
#include "links/host/sockets.h"

enum { RECORD_BYTES = 64, ROUTES_MAX = 1000, ROUTES_PER_CHANNEL = 100, PATIENCE_S = 120 };

typedef struct {
    wg_publication_t *publication;
    wg_subscription_t *subscription;
    uint64_t sent, received;
} sensor_t;

static wg_poller_t poller;
static sensor_t sensors[ROUTES_MAX];
static uint64_t received;

static void require(bool condition, const char *otherwise)
{
    if (!condition) {
        fprintf(stderr, "%s\n", otherwise);
        _exit(1);
    }
}

static wg_pipe_t *dial(void *path)
{
    return wg_unix_dial(&poller, path);
}

static void fill(uint8_t *payload, uint64_t number)
{
    memset(payload, (uint8_t)number, RECORD_BYTES);
    memcpy(payload, &number, sizeof number);
}

static void on_change(void *context)
{
    sensor_t *sensor = context;
    for (wg_batch_t *batch; (batch = wg_subscription_next(sensor->subscription));) {
        require(!batch->gap.cause, "a gap");
        wg_records_t records;
        wg_records_open(&records, batch);
        for (wg_record_t record; wg_records_next(&records, &record); received++) {
            uint8_t wanted[RECORD_BYTES];
            fill(wanted, sensor->received++);
            require(record.payload.size == RECORD_BYTES &&
                        memcmp(record.payload.data, wanted, RECORD_BYTES) == 0,
                    "a record is missing, repeated or changed");
        }
        wg_batch_release(batch);
    }
}

static void open_sensor(wg_channel_t *channel, size_t index)
{
    char text[WG_ROUTE_TEXT_SIZE];
    snprintf(text, sizeof text, "read.raw.bench.slow.s%zu", index);
    wg_write_spec_t spec = {.producer = "bench"};
    wg_error_t error;
    require(wg_route_parse(text, &spec.route, &error) == WG_OK, error.message);
    wg_descriptor_t *descriptor = wg_descriptor_create(&spec.route, "any");
    descriptor->retention.retained = true;
    spec.declare = descriptor;
    sensor_t *sensor = &sensors[index];
    sensor->publication = wg_publication_open(channel, &spec);
    wg_descriptor_release(descriptor);
    sensor->subscription = wg_subscription_open(channel, &(wg_read_spec_t){.route = spec.route,
                                                                           .start = WG_START_FIRST,
                                                                           .changed = on_change,
                                                                           .context = sensor});
}

static void await_room(const sensor_t *sensor)
{
    const wg_write_state_t *state = wg_publication_state(sensor->publication);
    while (!state->descriptor || !wg_publication_has_room(sensor->publication) ||
           !wg_subscription_state(sensor->subscription)->descriptor) {
        require(!state->failed, state->error.message);
        wg_poller_step(&poller, WG_NEVER);
    }
}

static void publish(sensor_t *sensor)
{
    static wg_builder_t builder;
    uint8_t payload[RECORD_BYTES];
    await_room(sensor);
    fill(payload, sensor->sent++);
    wg_record_t record = wg_record(wg_bytes(payload, sizeof payload));
    wg_builder_add(&builder, &record);
    wg_publication_write(sensor->publication, wg_builder_finish(&builder));
}

int main(int argc, char **argv)
{
    require(argc == 5, "usage: SOCKET ROUTES RATE COUNT");
    size_t routes = strtoull(argv[2], NULL, 10);
    int64_t rate = strtoll(argv[3], NULL, 10), count = strtoll(argv[4], NULL, 10);
    require(routes && routes <= ROUTES_MAX && rate > 0, "1 to 1,000 routes, and a rate above 0");
    alarm(PATIENCE_S);
    wg_error_t error;
    require(wg_poller_init(&poller, &error) == WG_OK, error.message);
    wg_channel_t *channel = NULL;
    for (size_t i = 0; i < routes; i++) {
        if (i % ROUTES_PER_CHANNEL == 0)
            channel = wg_channel_create(&poller.loop,
                                        &(wg_channel_spec_t){.dial = dial, .context = argv[1]});
        open_sensor(channel, i);
    }
    for (size_t i = 0; i < routes; i++)
        await_room(&sensors[i]);
    fputs("ready\n", stderr);
    require(getchar() == EOF, "unexpected input");

    wg_poller_step(&poller, poller.loop.now_ns);
    int64_t start_ns = poller.loop.now_ns;
    for (int64_t number = 0; number < count; number++) {
        int64_t due_ns = start_ns + WG_SECONDS(1) * number / rate;
        while (poller.loop.now_ns < due_ns)
            wg_poller_step(&poller, due_ns);
        publish(&sensors[(size_t)number % routes]);
    }
    while (received < (uint64_t)count)
        wg_poller_step(&poller, poller.loop.now_ns + WG_MS(10));
    _exit(0); /* The connections are left to the kernel. */
}
