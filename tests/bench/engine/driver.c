/* Usage: bench_engine SOCKET OUTPUT-ROUTE RECORDS KEYS
 *
 * Publishes RECORDS readings {t, sensor, x}, a microsecond apart, and then one far in the future.
 * Reads the route until it has accounted for each, as a reading or in the `n` of a window, and
 * prints the records per second. One in ten has a negative x, which the benchmark filters out. */
#include <stdio.h>

#include "core/model/columns.h"
#include "links/channel.h"
#include "links/host/sockets.h"

#define INPUT "read.raw.bench.engine.in"

typedef struct {
    wg_poller_t poller;
    const char *socket;
    wg_publication_t *publication;
    wg_subscription_t *subscription;
    wg_builder_t builder;
    wg_buffer_t payload;
    uint64_t records, keys, sent, accounted, random;
} driver_t;

static _Noreturn void die(const char *why)
{
    fprintf(stderr, "bench_engine: %s\n", why);
    exit(1);
}

static wg_pipe_t *dial(void *context)
{
    driver_t *driver = context;
    return wg_unix_dial(&driver->poller, driver->socket);
}

static wg_route_t route_of(const char *text)
{
    wg_route_t route;
    wg_error_t error;
    if (wg_route_parse(text, &route, &error) != WG_OK)
        die(error.message);
    return route;
}

static void send_batch(driver_t *driver, const wg_schema_t *schema)
{
    for (; driver->sent <= driver->records && !wg_builder_full(&driver->builder); driver->sent++) {
        uint64_t n = driver->sent;
        wg_value_t values[] = {{.u = n < driver->records ? n : n + 3600000000},
                               {.u = (wg_random_next(&driver->random) >> 32) * driver->keys >> 32},
                               {.f = n % 10 == 9 ? -1 : (double)(n % 1000) / 8}};
        driver->payload.size = 0;
        wg_schema_encode(schema, values, &driver->payload);
        wg_record_t record = wg_record(wg_buffer_bytes(&driver->payload));
        wg_builder_add(&driver->builder, &record);
    }
    wg_publication_write(driver->publication, wg_builder_finish(&driver->builder));
}

static void receive(driver_t *driver, const wg_schema_t *schema, int count_field)
{
    for (wg_batch_t *batch; (batch = wg_subscription_next(driver->subscription));) {
        if (batch->gap.cause)
            die(wg_gap_explanation(batch->gap.cause));
        wg_records_t records;
        wg_records_open(&records, batch);
        if (count_field < 0)
            driver->accounted += batch->count;
        for (wg_record_t record; count_field >= 0 && wg_records_next(&records, &record);) {
            wg_value_t values[WG_FIELDS_MAX];
            if (!wg_schema_decode(schema, record.payload, values))
                die("a result is malformed");
            driver->accounted += values[count_field].u;
        }
        wg_batch_release(batch);
    }
}

int main(int argc, char **argv)
{
    static driver_t driver;
    wg_error_t error;
    if (argc != 5 || wg_poller_init(&driver.poller, &error) != WG_OK)
        die("usage: bench_engine SOCKET OUTPUT-ROUTE RECORDS KEYS");
    wg_memory_tune();
    driver.socket = argv[1];
    driver.records = strtoull(argv[3], NULL, 10);
    driver.keys = strtoull(argv[4], NULL, 10);
    wg_channel_t *channel =
        wg_channel_create(&driver.poller.loop, &(wg_channel_spec_t){dial, .context = &driver});
    driver.subscription = wg_subscription_open(channel, &(wg_read_spec_t){route_of(argv[2])});
    driver.publication =
        wg_publication_open(channel, &(wg_write_spec_t){route_of(INPUT), .producer = "bench"});
    const wg_read_state_t *reading = wg_subscription_state(driver.subscription);
    const wg_write_state_t *writing = wg_publication_state(driver.publication);
    while (!reading->descriptor || !writing->descriptor)
        wg_poller_step(&driver.poller, WG_NEVER);

    int count_field = wg_schema_find(reading->descriptor->schema.type, "n");
    uint64_t expected = count_field < 0 ? driver.records + 1 : driver.records - driver.records / 10;
    int64_t start_ns = wg_monotonic_ns();
    while (driver.accounted < expected) {
        if (writing->failed)
            die(writing->error.message);
        bool sends = driver.sent <= driver.records && wg_publication_has_room(driver.publication);
        if (sends)
            send_batch(&driver, writing->descriptor->schema.type);
        wg_poller_step(&driver.poller, sends ? driver.poller.loop.now_ns : WG_NEVER);
        receive(&driver, reading->descriptor->schema.type, count_field);
    }
    if (driver.accounted != expected)
        die("records were doubled");
    printf("%f\n", (double)driver.records * 1e9 / (double)(wg_monotonic_ns() - start_ns));
    return 0;
}
