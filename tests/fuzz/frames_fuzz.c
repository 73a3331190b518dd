/* A session with a whole node. The input is a byte of flags, then frames as pieces. */
#include "core/base/varint.h"
#include "fuzz.h"
#include "links/splice.h"

enum { UNFRAMED = 1, WITHOUT_PAUSES = 2, HANG_UP = 4 };

static void on_received(void *context, wg_bytes_t bytes)
{
    (void)context, (void)bytes;
}

static void on_drained(void *context)
{
    (void)context;
}

static void on_closed(void *context, const char *reason)
{
    (void)context, (void)reason;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const wg_pipe_events_t events = {on_received, on_drained, on_closed};
    wg_bytes_t in = wg_bytes(data, size);
    uint8_t flags = wg_fuzz_byte(&in);
    wg_fuzz_node_t rig;
    wg_fuzz_node_start(&rig);
    wg_pipe_t *near, *far;
    wg_pipe_pair(&rig.loop, &near, &far);
    near->events = &events;
    far->identity = (wg_identity_t){0};
    wg_mesh_accept(rig.node->mesh, far);
    while (in.size) {
        wg_bytes_t frame = wg_fuzz_piece(&in);
        uint8_t length[4];
        wg_le_store(length, frame.size, sizeof length);
        if (!(flags & UNFRAMED))
            wg_pipe_write_copy(near, WG_KEY(length));
        wg_pipe_write_copy(near, frame);
        if (!(flags & WITHOUT_PAUSES))
            wg_fuzz_pass(&rig.loop, WG_MS(10));
    }
    wg_fuzz_pass(&rig.loop, flags & HANG_UP ? 0 : WG_SECONDS(2));
    near->ops->destroy(near);
    wg_fuzz_pass(&rig.loop, WG_SECONDS(1));
    wg_fuzz_node_stop(&rig);
    return 0;
}
