/* typed_client DATA PART [FILE]: uses the header that `wiregraph gen c` writes, for test_c_api.py.
 * With FILE it runs the node itself. */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wiregraph/embedded.h>

#include "ports.h"

#define WAIT WG_SECONDS(60)
#define TEXT(text) ((wg_bytes_t){(const uint8_t *)(text), strlen(text)})
#define SHOW(bytes) (int)(bytes).size, (const char *)(bytes).data
#define EXPECT(status, call) expect(status, call, __LINE__)
#define OK(call) EXPECT(WG_OK, call)

static wg_connection_t *connection;
static wg_error_t error;
static const wg_received_t *record;

static void expect(wg_status_t wanted, wg_status_t status, int line)
{
    if (status == wanted)
        return;
    fprintf(stderr, "line %d: status %d: %s\n", line, status, status ? error.message : "");
    exit(1);
}

static void ports(void)
{
    Every_sender_t sender;
    Every_receiver_t receiver;
    Every_t value,
        sent = {true, -2, INT64_MIN, 4, UINT64_MAX, 0.5f, -0.25, TEXT("a\"b"), TEXT("c")};
    OK(Every_latest(connection, Ports.Read.Raw.T.Every.V1.read, WAIT, &value, &record, &error));
    printf("latest: %s\n", record ? "some" : "none");
    OK(Every_open_sender(connection, Ports.Read.Raw.T.Every.V1.write, NULL, WAIT, &sender, &error));
    OK(Every_send(sender, sent, &error));
    const wg_value_t wide[][9] = {{[1].i = INT32_MIN - 1LL}, {[3].u = 1ULL << 32}, {[5].f = 1e39}};
    for (int i = 0; i < 3; i++)
        EXPECT(WG_INVALID, wg_send_values(sender.sender, wide[i], &error));
    sent.small = 7;
    OK(Every_send(sender, sent, &error));
    OK(wg_sender_settle(sender.sender, WAIT, &error));
    OK(Every_open_receiver(connection, Ports.Read.Raw.T.Every.V1.read,
                           &(wg_receiver_spec_t){.history = true}, &receiver, &error));
    OK(Every_receive(receiver, WAIT, &value, &record, &error));
    printf("%d %d %lld %u %llu %g %g %.*s %.*s\n", value.flag, value.small, (long long)value.big,
           value.count, (unsigned long long)value.huge, value.ratio, value.t, SHOW(value.name),
           SHOW(value.blob));
    OK(Every_latest(connection, Ports.Read.Raw.T.Every.V1.read, WAIT, &value, &record, &error));
    printf("latest: %d\n", value.small);

    const wg_port_spec_t *spec;
    wg_route_t route = Ports.Read.Raw.T.Every.V1.read.port.route;
    OK(wg_describe(connection, &route, WAIT, &spec, &error));
    printf("%s %zu %s %llu %s %s %d\n", spec->node, spec->schema->count, spec->time_field,
           (unsigned long long)spec->retain_bytes, spec->copies[0], spec->aliases[0].stream,
           spec->lane == WG_LANE_CONTROL);
    route.version = 2;
    EXPECT(WG_NOT_FOUND, wg_describe(connection, &route, WAIT, &spec, &error));
    EXPECT(WG_NOT_FOUND, wg_latest(connection, &(wg_read_port_t){route}, WAIT, &record, &error));
}

static void taints(void)
{
    wg_sender_t *sender;
    OK(wg_sender_open(connection, &Ports.Read.Raw.T.Bounded.V1.write.port, NULL, WAIT, &sender,
                      &error));
    const wg_taints_t marks[] = {0, WG_TIME_ESTIMATED, WG_DELIVERY_SAMPLED, 0};
    for (int i = 0; i < 4; i++)
        OK(wg_send_record(sender,
                          &(wg_outgoing_t){.payload = TEXT("x"),
                                           .key = TEXT("k"),
                                           .timed = true,
                                           .time_ns = WG_SECONDS(i),
                                           .taints = marks[i]},
                          &error));
    EXPECT(WG_INVALID, wg_sender_settle(sender, WAIT, &error));
    puts(error.message);
}

static void mailbox(void)
{
    Job_readable_t egress = Ports.Read.Internal.Jobs.Mailbox.Egress.V1.read;
    Job_sender_t sender;
    Job_taker_t taker;
    Job_t job;
    const wg_port_spec_t *spec;
    OK(Job_open_sender(connection, Ports.Write.Internal.Jobs.Mailbox.Ingress.V1.write, NULL, WAIT,
                       &sender, &error));
    for (job.n = 0; job.n < 300; job.n++)
        OK(Job_send(sender, job, &error));
    OK(wg_sender_settle(sender.sender, WAIT, &error));
    /* Looking at an egress takes nothing from it. */
    OK(wg_describe(connection, &egress.port.route, WAIT, &spec, &error));
    OK(Job_latest(connection, egress, WAIT, &job, &record, &error));

    EXPECT(WG_INVALID, Job_open_taker(connection, egress, &(wg_taker_spec_t){.group = "nobody"},
                                      WAIT, &taker, &error));
    EXPECT(WG_INVALID, wg_taker_open(connection, &Ports.Read.Raw.T.Every.V1.read.port, NULL, WAIT,
                                     &taker.taker, &error));
    EXPECT(WG_CONFLICT,
           wg_taker_open(connection, &(wg_read_port_t){egress.port.route, Every_fields, 9}, NULL,
                         WAIT, &taker.taker, &error));
    OK(Job_open_taker(connection, egress, &(wg_taker_spec_t){.prefetch = 100}, WAIT, &taker,
                      &error));
    wg_lease_t leases[300];
    for (uint32_t n = 0; n < 300; n++) {
        OK(Job_take(taker, WAIT, &job, &record, &error));
        leases[n] = record->lease;
        printf("%u/%u\n", job.n, record->attempt);
    }
    EXPECT(WG_TIMEOUT, Job_take(taker, WG_MS(1), &job, &record, &error));
    for (int n = 2; n < 300; n++)
        wg_taker_ack(taker.taker, leases[n]);
    wg_taker_nack(taker.taker, leases[1]);
    OK(wg_taker_settle(taker.taker, WAIT, &error));
    OK(Job_take(taker, WAIT, &job, &record, &error));
    printf("%u/%u\n", job.n, record->attempt);
    wg_taker_ack(taker.taker, record->lease); /* Closing says so, and returns job 0. */
}

static bool give(void *context, uint64_t token, wg_bytes_t *payload)
{
    printf("asked for %llu\n", (unsigned long long)token);
    *payload = TEXT(context);
    return token == 2;
}

/* Serves until its input ends. */
static void lazy(void)
{
    const wg_write_port_t *frames = &Ports.Read.Bulk.T.Frames.V1.write.port;
    wg_sender_spec_t spec = {.source = give, .context = "deferred"};
    wg_sender_t *sender;
    EXPECT(WG_INVALID, wg_sender_open(connection, &Ports.Read.Raw.T.Every.V1.write.port, &spec,
                                      WAIT, &sender, &error));
    OK(wg_sender_open(connection, frames, &spec, WAIT, &sender, &error));
    OK(wg_send_record(sender, &(wg_outgoing_t){&(wg_value_t){.u = 0}, .attachment = TEXT("kept")},
                      &error));
    for (uint64_t n = 1; n <= 3; n++)
        OK(wg_send_record(sender,
                          &(wg_outgoing_t){&(wg_value_t){.u = n}, .deferred_bytes = 8, .token = n},
                          &error));
    EXPECT(WG_LIMIT, wg_send_record(sender, &(wg_outgoing_t){.deferred_bytes = 1 << 30}, &error));
    OK(wg_sender_settle(sender, WAIT, &error));
    puts("sent");
    struct pollfd fds[] = {{wg_connection_fd(connection), POLLIN, 0}, {0, POLLIN, 0}};
    for (; !fds[1].revents; poll(fds, 2, 100))
        wg_connection_work(connection);
}

static void open_some(void)
{
    Job_receiver_t receiver;
    Job_t job;
    wg_bytes_t payload;
    OK(Job_open_receiver(connection, Ports.Read.Bulk.T.Frames.V1.read,
                         &(wg_receiver_spec_t){WG_FROM_START}, &receiver, &error));
    for (int n = 0; n < 4; n++) {
        OK(Job_receive(receiver, WAIT, &job, &record, &error));
        payload = TEXT("-");
        if (n % 2 == 0)
            OK(wg_receiver_open_payload(receiver.receiver, &payload, &error));
        printf("%u %d %d %.*s\n", job.n, record->lazy, (int)record->lazy_bytes, SHOW(payload));
    }
    OK(Job_latest(connection, Ports.Read.Bulk.T.Frames.V1.read, WAIT, &job, &record, &error));
    EXPECT(WG_GONE, wg_latest_open_payload(connection, &payload, &error));
}

static void ephemeral(void)
{
    wg_route_t route = {WG_PLANE_READ, WG_LAYER_EPHEMERAL, "app", "run",
                        "notes",       WG_VARIANT_META,    1};
    wg_ephemeral_spec_t spec = {route, WG_SECONDS(3600), Job_fields, 1};
    wg_ephemeral_t stream;
    Job_sender_t sender;
    OK(wg_ephemeral_create(connection, &spec, &stream, &error));
    EXPECT(WG_CONFLICT, wg_ephemeral_create(connection, &spec, &stream, &error));
    OK(Job_open_sender(connection, (Job_writable_t){{stream.route, Job_fields, 1}}, NULL, WAIT,
                       &sender, &error));
    OK(Job_send(sender, (Job_t){41}, &error));
    OK(wg_sender_settle(sender.sender, WAIT, &error));
    route.layer = WG_LAYER_LOGICAL;
    OK(wg_ephemeral_promote(connection, &stream, &route, &error));
    OK(wg_ephemeral_end(connection, &stream, &error));
    EXPECT(WG_NOT_FOUND, wg_ephemeral_end(connection, &stream, &error));

    spec = (wg_ephemeral_spec_t){stream.route, WG_SECONDS(3600), .entropy = 2, .seeded = true,
                                 .seed = 7};
    spec.route.version = 2;
    OK(wg_ephemeral_create(connection, &spec, &stream, &error));
}

/* Sends when it is given a line. */
static void command(void)
{
    Job_sender_t sender;
    wg_receiver_t *acks;
    const wg_read_port_t *port = &WriteBindings.Logical.Engine.Fan.ack.port;
    OK(wg_receiver_open(connection, port, &(wg_receiver_spec_t){WG_FROM_START}, &acks, &error));
    OK(Job_open_sender(connection, WriteBindings.Logical.Engine.Fan.request, NULL, WAIT, &sender,
                       &error));
    puts("open");
    getchar();
    OK(Job_send(sender, (Job_t){77}, &error));
    puts("sent");
    OK(wg_sender_settle(sender.sender, WAIT, &error));
    OK(wg_receive(acks, WAIT, &record, &error));
    for (size_t i = 0; i < port->field_count; i++) {
        if (strcmp(port->fields[i].name, "status") == 0)
            printf("%.*s\n", SHOW(record->values[i].bytes));
    }
}

static void embedded(void)
{
    const char *name = "read.raw.left.old.accel";
    const wg_port_spec_t *spec;
    wg_route_t alias;
    OK(wg_route_from_text(name, &alias, &error));
    OK(wg_describe(connection, &alias, WAIT, &spec, &error));
    printf("%s is %s of %s, on %s\n", name, spec->route.stream, spec->route.owner, spec->node);
}

int main(int argc, char **argv)
{
    const struct {
        const char *name;
        void (*run)(void);
    } parts[] = {{"ports", ports},     {"taints", taints},    {"mailbox", mailbox},
                 {"lazy", lazy},       {"open", open_some},   {"ephemeral", ephemeral},
                 {"command", command}, {"embedded", embedded}};
    wg_embedded_t *node = NULL;
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (argc == 4)
        OK(wg_embedded_start(&(wg_embedded_spec_t){argv[1], argv[3], "a"}, &node, &error));
    OK(argc >= 3 ? wg_connect(&(wg_connection_spec_t){.data = argv[1]}, &connection, &error)
                 : WG_INVALID);
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        if (strcmp(parts[i].name, argv[2]) == 0)
            parts[i].run();
    }
    wg_disconnect(connection);
    wg_embedded_stop(node);
    return 0;
}
