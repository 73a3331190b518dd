/* Zenoh through its C library. The address is the path of a configuration file. Records are
 * handled on Zenoh's own thread, which is its fastest way. */
#include <semaphore.h>
#include <time.h>

#include "client.h"
#include "zenoh_session.h"

const size_t client_window_bytes = 0;

static z_owned_session_t session;
static z_owned_publisher_t publisher;
static on_record_t *deliver;
static sem_t arrived;
static bool round_trips;

static void check(z_result_t result, const char *what)
{
    if (result != Z_OK)
        die("Zenoh", what);
}

static void on_sample(z_loaned_sample_t *sample, void *context)
{
    (void)context;
    const z_loaned_bytes_t *payload = z_sample_payload(sample);
    z_bytes_slice_iterator_t slices = z_bytes_get_slice_iterator(payload);
    z_view_slice_t first;
    if (z_bytes_slice_iterator_next(&slices, &first) &&
        z_slice_len(z_loan(first)) == z_bytes_len(payload)) {
        deliver(z_slice_data(z_loan(first)), z_slice_len(z_loan(first)));
    } else {
        static uint8_t whole[1 << 20];
        z_bytes_reader_t reader = z_bytes_get_reader(payload);
        deliver(whole, z_bytes_reader_read(&reader, whole, sizeof whole));
    }
    if (round_trips)
        sem_post(&arrived);
}

void client_open(const char *address, const char *publishes, const char *reads, bool durable,
                 on_record_t *on_record)
{
    if (durable || !zenoh_open(&session, address))
        die("Zenoh", "cannot open such a session");
    deliver = on_record;
    round_trips = publishes && reads;
    sem_init(&arrived, 0, 0);
    z_view_keyexpr_t key;
    if (publishes) {
        z_publisher_options_t options;
        z_publisher_options_default(&options);
        options.congestion_control = Z_CONGESTION_CONTROL_BLOCK;
        options.is_express = round_trips;
        check(z_view_keyexpr_from_str(&key, publishes), "bad topic");
        check(z_declare_publisher(z_loan(session), &publisher, z_loan(key), &options),
              "cannot publish");
    }
    if (reads) {
        z_owned_closure_sample_t closure;
        z_closure_sample(&closure, on_sample, NULL, NULL);
        check(z_view_keyexpr_from_str(&key, reads), "bad topic");
        check(z_declare_background_subscriber(z_loan(session), z_loan(key), z_move(closure), NULL),
              "cannot subscribe");
    }
}

/* The record is lent, not copied: Zenoh has serialised it by the time the put returns. */
void client_publish(const uint8_t *data, size_t size)
{
    z_owned_bytes_t payload;
    check(z_bytes_from_static_buf(&payload, (uint8_t *)data, size), "cannot wrap a record");
    check(z_publisher_put(z_loan(publisher), z_move(payload), NULL), "a put failed");
}

/* The library's own thread flushes. */
void client_flush(void)
{
}

void client_settle(void)
{
}

void client_receive(void)
{
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_nsec += 100000000;
    deadline.tv_sec += deadline.tv_nsec / 1000000000;
    deadline.tv_nsec %= 1000000000;
    sem_timedwait(&arrived, &deadline);
}
