#include "core/base/varint.h"
#include "links/carriers/carrier.h"

enum { QUEUED_MAX_BYTES = 1 << 20 };

typedef struct end {
    wg_carrier_t carrier;
    wg_link_t link;
    const char *name;
    struct end *peer;
    bool open, parted, refused;
    wg_buffer_t inbox; /* Datagrams, each after its size. */
    wg_task_t task;
} end_t;

static void deliver(end_t *end)
{
    wg_buffer_t taken = end->inbox;
    end->inbox = (wg_buffer_t){0};
    wg_bytes_t rest = wg_buffer_bytes(&taken);
    for (uint64_t size; wg_varint_take(&rest, &size);
         rest = wg_bytes(rest.data + size, rest.size - size))
        end->carrier.events->received(end->carrier.context, wg_bytes(rest.data, size));
    wg_buffer_free(&taken);
    if (end->peer && end->peer->refused) {
        end->peer->refused = false;
        wg_carrier_tell(&end->peer->carrier, WG_CARRIER_WRITABLE, NULL);
    }
}

static void run(void *context)
{
    end_t *end = context;
    if (end->parted && end->open) {
        deliver(end);
        end->open = false;
        wg_carrier_tell(&end->carrier, WG_CARRIER_LOST, "the other end closed");
    }
    end->parted = false;
    if (end->peer && !end->open) {
        end->open = true;
        wg_carrier_tell(&end->carrier, WG_CARRIER_OPENED, NULL);
    }
    if (end->open)
        deliver(end);
}

static bool send_datagram(wg_carrier_t *carrier, wg_bytes_t bytes)
{
    end_t *end = (end_t *)carrier;
    end->refused = !end->peer || end->peer->inbox.size >= QUEUED_MAX_BYTES;
    if (end->refused)
        return false;
    wg_varint_put(&end->peer->inbox, bytes.size);
    wg_buffer_append(&end->peer->inbox, bytes.data, bytes.size);
    wg_task_soon(&end->peer->task);
    return true;
}

static void destroy(wg_carrier_t *carrier)
{
    end_t *end = (end_t *)carrier;
    if (end->peer) {
        end->peer->peer = NULL;
        end->peer->parted = true;
        wg_task_soon(&end->peer->task);
    }
    wg_list_remove(&end->link);
    wg_task_cancel(&end->task);
    wg_buffer_free(&end->inbox);
    free(end);
}

wg_carrier_t *wg_in_process_carrier(wg_loop_t *loop, wg_list_t *ends, const wg_link_spec_t *spec)
{
    static const wg_carrier_ops_t OPS = {.send = send_datagram, .destroy = destroy};
    end_t *end = WG_NEW(end_t);
    end->carrier = (wg_carrier_t){.ops = &OPS, .datagrams = true, .mtu = QUEUED_MAX_BYTES};
    end->name = spec->path;
    wg_task_init(&end->task, loop, run, end);
    WG_LIST_EACH (end_t, other, ends, link) {
        if (!end->peer && !other->peer && strcmp(other->name, end->name) == 0) {
            other->peer = end;
            end->peer = other;
            wg_task_soon(&other->task);
            wg_task_soon(&end->task);
        }
    }
    wg_list_append(ends, &end->link);
    return &end->carrier;
}
