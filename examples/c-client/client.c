/* Publishes readings and reads them back: client DATA [NODE]
 *
 * With NODE it runs that node inside itself; otherwise one must be running on DATA.
 * Build it with: cc client.c $(pkg-config --cflags --libs wiregraph) */
#include <stdio.h>
#include <stdlib.h>
#include <wiregraph/client.h>
#include <wiregraph/embedded.h>

enum { COUNT = 100000 };

/* `wiregraph gen c FILE` writes such ports for the routes of a deployment file. */
#define ROUTE                                                                                      \
    {                                                                                              \
        WG_PLANE_READ, WG_LAYER_RAW, "engine", "coolant", "temp", WG_VARIANT_META, 1               \
    }
static const wg_field_t fields[] = {{"n", WG_TYPE_U32, 1}, {"celsius", WG_TYPE_F32, 2}};
static const wg_write_port_t to_coolant = {ROUTE, fields, 2};
static const wg_read_port_t from_coolant = {ROUTE, fields, 2};

static wg_status_t publish(wg_connection_t *connection, wg_error_t *error)
{
    wg_sender_t *sender;
    wg_status_t status =
        wg_sender_open(connection, &to_coolant, &(wg_sender_spec_t){.retain = true}, WG_SECONDS(60),
                       &sender, error);
    for (uint64_t n = 0; n < COUNT && status == WG_OK; n++)
        status = wg_send_values(sender, (wg_value_t[]){{.u = n}, {.f = 80.5}}, error);
    return status == WG_OK ? wg_sender_settle(sender, WG_SECONDS(60), error) : status;
}

static wg_status_t read_back(wg_connection_t *connection, wg_error_t *error)
{
    wg_receiver_t *receiver;
    const wg_received_t *record;
    unsigned long in_order = 0;
    wg_status_t status = wg_receiver_open(connection, &from_coolant,
                                          &(wg_receiver_spec_t){.history = true}, &receiver, error);
    while (status == WG_OK &&
           (status = wg_receive(receiver, WG_SECONDS(60), &record, error)) == WG_OK && record) {
        if (record->gap)
            printf("a gap: %s\n", record->gap);
        else
            in_order += record->values[0].u == in_order % COUNT && record->values[1].f == 80.5;
    }
    printf("read %lu records in order\n", in_order);
    return status;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        fputs("usage: client DATA [NODE]\n", stderr);
        return 2;
    }
    wg_embedded_t *node = NULL;
    wg_connection_t *connection = NULL;
    char *catalog = NULL;
    wg_error_t error;
    bool done =
        (argc < 3 || wg_embedded_start(
                         &(wg_embedded_spec_t){.data = argv[1], .node = argv[2], .listen = "none"},
                         &node, &error) == WG_OK) &&
        wg_connect(&(wg_connection_spec_t){.data = argv[1]}, &connection, &error) == WG_OK &&
        publish(connection, &error) == WG_OK && read_back(connection, &error) == WG_OK &&
        wg_connection_query(connection, "{\"query\": \"catalog\"}", &catalog, &error) == WG_OK;
    fprintf(done ? stdout : stderr, "%s\n", done ? catalog : error.message);
    free(catalog);
    wg_disconnect(connection);
    wg_embedded_stop(node);
    return !done;
}
