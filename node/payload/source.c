#include "node/payload/source.h"

#include <stdio.h>

#include "proto/message.h"
#include "wiregraph/v1/payload.pb-c.h"

#define CALL_NS WG_SECONDS(30)
#define RETRY_NS WG_MS(200)

struct wg_supplier {
    wg_supplier_spec_t spec;
    wg_channel_t *channel;
    char secret[33];
    wg_call_t *call;
    wg_task_t again;
};

static void on_demand(void *context, const wg_error_t *error, wg_bytes_t body);

/* Meets a demand, if there is one, and waits for the next. */
static void serve(wg_supplier_t *source, const Wiregraph__V1__PayloadDemand *demand)
{
    Wiregraph__V1__ServePayload message = WIREGRAPH__V1__SERVE_PAYLOAD__INIT;
    wg_route_text_t route = wg_route_text(&source->spec.route);
    message.source = source->secret;
    message.route = route.text;
    if (demand && demand->demand) {
        char *end;
        uint64_t key = strtoull(demand->key, &end, 10);
        wg_bytes_t payload = {0};
        message.demand = demand->demand;
        message.gone = *end || !source->spec.open(source->spec.context, key, &payload) ||
                       payload.size > WG_PAYLOAD_MAX_BYTES;
        message.payload = wg_binary(message.gone ? (wg_bytes_t){0} : payload);
    }
    wg_buffer_t body = {0};
    wg_pack(&message, &body);
    source->call =
        wg_channel_call(source->channel, &(wg_call_spec_t){"payload.serve", wg_buffer_bytes(&body),
                                                           CALL_NS, on_demand, source});
    wg_buffer_free(&body);
}

static void serve_nothing(void *context)
{
    serve(context, NULL);
}

static void on_demand(void *context, const wg_error_t *error, wg_bytes_t body)
{
    wg_supplier_t *source = context;
    wg_arena_t arena = {0};
    const Wiregraph__V1__PayloadDemand *demand =
        error ? NULL : wg_unpack(&wiregraph__v1__payload_demand__descriptor, body, &arena);
    source->call = NULL;
    if (demand)
        serve(source, demand);
    else
        wg_task_after(&source->again, RETRY_NS);
    wg_arena_clear(&arena);
}

wg_supplier_t *wg_supplier_create(wg_loop_t *loop, wg_channel_t *channel,
                                  const wg_supplier_spec_t *spec)
{
    wg_supplier_t *source = WG_NEW(wg_supplier_t);
    *source = (wg_supplier_t){*spec, channel};
    snprintf(source->secret, sizeof source->secret, "%016llx%016llx",
             (unsigned long long)spec->secret[0], (unsigned long long)spec->secret[1]);
    wg_task_init(&source->again, loop, serve_nothing, source);
    serve_nothing(source);
    return source;
}

void wg_supplier_refer(const wg_supplier_t *source, uint64_t key, uint64_t size, wg_buffer_t *extra)
{
    char id[sizeof source->secret + 22];
    snprintf(id, sizeof id, "%s/%llu", source->secret, (unsigned long long)key);
    wg_payload_ref_put(&(wg_payload_ref_t){wg_text(id), .size = size}, extra);
}

void wg_supplier_destroy(wg_supplier_t *source)
{
    if (!source)
        return;
    wg_call_cancel(source->call);
    wg_task_cancel(&source->again);
    free(source);
}
