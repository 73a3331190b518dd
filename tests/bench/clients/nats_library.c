/* NATS through its own C library. */
#include <nats/nats.h>

#include "client.h"

const size_t client_window_bytes = 16 << 20;

static natsConnection *connection;
static natsSubscription *subscription;
static jsCtx *jetstream;
static const char *subject;
static on_record_t *deliver;

static void check(natsStatus status)
{
    if (status != NATS_OK)
        die("libnats", natsStatus_GetText(status));
}

static void on_refusal(jsCtx *context, jsPubAckErr *refusal, void *closure)
{
    (void)context;
    (void)closure;
    die("JetStream", refusal->ErrText);
}

void client_open(const char *address, const char *publishes, const char *reads, bool durable,
                 on_record_t *on_record)
{
    natsOptions *options;
    check(natsOptions_Create(&options));
    check(natsOptions_SetURL(options, address));
    /* One that both reads and publishes is measuring round trips. */
    check(natsOptions_SetSendAsap(options, publishes && reads));
    check(natsConnection_Connect(&connection, options));
    subject = publishes;
    deliver = on_record;
    if (durable) {
        jsOptions stream_options;
        check(jsOptions_Init(&stream_options));
        stream_options.PublishAsync.MaxPending = 8192;
        stream_options.PublishAsync.StallWait = 60000;
        stream_options.PublishAsync.ErrHandler = on_refusal;
        check(natsConnection_JetStream(&jetstream, connection, &stream_options));
    }
    if (!reads)
        return;
    jsSubOptions ordered;
    check(jsSubOptions_Init(&ordered));
    ordered.Ordered = true;
    check(durable ? js_SubscribeSync(&subscription, jetstream, reads, NULL, &ordered, NULL)
                  : natsConnection_SubscribeSync(&subscription, connection, reads));
    check(natsSubscription_SetPendingLimits(subscription, -1, -1));
}

void client_publish(const uint8_t *data, size_t size)
{
    check(jetstream ? js_PublishAsync(jetstream, subject, data, (int)size, NULL)
                    : natsConnection_Publish(connection, subject, data, (int)size));
}

/* The library's own thread flushes. */
void client_flush(void)
{
}

void client_settle(void)
{
    check(jetstream ? js_PublishAsyncComplete(jetstream, NULL) : natsConnection_Flush(connection));
}

void client_receive(void)
{
    natsMsg *message;
    natsStatus status = natsSubscription_NextMsg(&message, subscription, 100);
    if (status == NATS_TIMEOUT)
        return;
    check(status);
    deliver((const uint8_t *)natsMsg_GetData(message), (size_t)natsMsg_GetDataLength(message));
    natsMsg_Destroy(message);
}
