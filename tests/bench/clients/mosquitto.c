/* MQTT at QoS 0, through libmosquitto on one thread. */
#include <mosquitto.h>
#include <stdlib.h>
#include <string.h>

#include "client.h"

const size_t client_window_bytes = 2 << 20;

static struct mosquitto *connection;
static const char *topic;
static on_record_t *deliver;

static void check(int status)
{
    if (status != MOSQ_ERR_SUCCESS)
        die("libmosquitto", mosquitto_strerror(status));
}

static void on_message(struct mosquitto *from, void *context,
                       const struct mosquitto_message *message)
{
    (void)from;
    (void)context;
    deliver(message->payload, (size_t)message->payloadlen);
}

void client_open(const char *address, const char *publishes, const char *reads, bool durable,
                 on_record_t *on_record)
{
    check(mosquitto_lib_init());
    connection = mosquitto_new(NULL, true, NULL);
    if (durable || !connection)
        die("libmosquitto", "cannot open such a connection");
    topic = publishes;
    deliver = on_record;
    mosquitto_message_callback_set(connection, on_message);
    check(mosquitto_int_option(connection, MOSQ_OPT_TCP_NODELAY, publishes && reads));
    check(mosquitto_connect(connection, "127.0.0.1",
                            (int)strtol(strchr(address, ':') + 1, NULL, 10), 600));
    client_receive(); /* The broker's acknowledgement. */
    if (reads)
        check(mosquitto_subscribe(connection, NULL, reads, 0));
}

void client_publish(const uint8_t *data, size_t size)
{
    check(mosquitto_publish(connection, NULL, topic, (int)size, data, 0, false));
}

void client_flush(void)
{
    /* One that reads may be in its callback; its next client_receive writes. */
    while (!deliver && mosquitto_want_write(connection))
        client_receive();
}

void client_settle(void)
{
    client_flush();
}

void client_receive(void)
{
    check(mosquitto_loop(connection, 100, 1));
}
