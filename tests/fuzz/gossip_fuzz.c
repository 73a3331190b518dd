/* Datagrams to a whole node, as pieces. Each is given the mesh's id. */
#include "core/base/varint.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    wg_fuzz_node_t rig;
    wg_fuzz_node_start(&rig);
    wg_buffer_t datagram = {0};
    for (wg_bytes_t in = wg_bytes(data, size); in.size;) {
        wg_bytes_t piece = wg_fuzz_piece(&in);
        datagram.size = 0;
        wg_pb_fixed64(&datagram, 1, wg_hash(wg_text(rig.node->mesh->name)));
        wg_buffer_append(&datagram, piece.data, piece.size);
        wg_mesh_datagram(rig.node->mesh, "b:1", wg_buffer_bytes(&datagram));
        wg_fuzz_pass(&rig.loop, WG_MS(50));
    }
    wg_fuzz_pass(&rig.loop, WG_SECONDS(5));
    wg_buffer_free(&datagram);
    wg_fuzz_node_stop(&rig);
    return 0;
}
