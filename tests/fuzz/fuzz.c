#include "fuzz.h"

#include "core/base/varint.h"
#include "node/config/deployment.h"
#include "node/format/fields.h"

static const char DEPLOYMENT[] =
    "mesh: m\n"
    "nodes: {a: {listen: 'a:1'}, b: {listen: 'b:1'}}\n"
    "routes:\n"
    "  read.raw.a.a.kept: {node: a, retain: {max: 4kB, for: 1s, copies: [b]}}\n"
    "  read.raw.a.a.typed: {node: a, schema: {t: f64, k: string}, time: {field: t, unit: s}, key: "
    "k}\n"
    "  read.raw.a.a.sums:\n"
    "    {from: read.raw.a.a.typed, retain: true, ops: [window: {width: 1s, aggregate: {n: "
    "count}}]}\n"
    "  read.bulk.a.a.lazy: {node: a, lazy: true, retain: true}\n"
    "  read.raw.a.a.far: {node: b, retain: {copies: [a]}}\n"
    "mailboxes: {box: {node: a, delivery: mpmc_unique, capacity: 4}}\n"
    "connect: [{from: read.raw.a.a.kept, to: box}]\n"
    "raft: {kv: {members: [a]}}\n";

uint8_t wg_fuzz_byte(wg_bytes_t *in)
{
    if (!in->size)
        return 0;
    in->size--;
    return *in->data++;
}

wg_bytes_t wg_fuzz_piece(wg_bytes_t *in)
{
    uint64_t size = UINT64_MAX;
    wg_varint_take(in, &size);
    wg_bytes_t piece = wg_bytes(in->data, WG_MIN(size, in->size));
    *in = wg_bytes(in->data + piece.size, in->size - piece.size);
    return piece;
}

char *wg_fuzz_text(wg_bytes_t bytes)
{
    char *text = wg_alloc(bytes.size + 1);
    return bytes.size ? memcpy(text, bytes.data, bytes.size) : text;
}

wg_schema_t *wg_fuzz_schema(void)
{
    wg_schema_t *schema;
    WG_ASSERT(wg_fields_parse_schema("All",
                                     "b:bool,i:i32,l:i64,u:u32,w:u64,f:f32,d:f64,s:string,y:bytes",
                                     &schema, NULL) == WG_OK);
    return schema;
}

void wg_fuzz_pass(wg_loop_t *loop, int64_t ns)
{
    /* Work that never lets time move is a hang. */
    enum { TURNS_MAX = 100000 };
    int64_t end_ns = loop->now_ns + ns;
    for (int turns = 0; wg_loop_due(loop) <= end_ns; turns++) {
        WG_ASSERT(turns < TURNS_MAX);
        wg_loop_turn(loop, wg_loop_due(loop));
    }
    wg_loop_turn(loop, end_ns);
}

static wg_pipe_t *dial(wg_net_t *net, const char *address)
{
    (void)address;
    wg_pipe_t *near, *far;
    wg_pipe_pair(&((wg_fuzz_node_t *)net)->loop, &near, &far);
    far->ops->destroy(far);
    return near;
}

static void send_datagram(wg_net_t *net, const char *address, wg_bytes_t bytes)
{
    (void)net, (void)address, (void)bytes;
}

void wg_fuzz_node_start(wg_fuzz_node_t *rig)
{
    static wg_deployment_t *deployment; /* Read once, since it never changes. */
    wg_error_t error;
    if (!deployment &&
        wg_deployment_parse("fuzz", wg_text(DEPLOYMENT), &deployment, &error) != WG_OK)
        wg_panic(__FILE__, __LINE__, error.message);
    *rig = (wg_fuzz_node_t){{dial, send_datagram}, .disk = wg_memory_kv_create()};
    wg_loop_init(&rig->loop, 1, WG_SECONDS(1));
    rig->loop.utc_offset_ns = WG_SECONDS(1700000000);
    wg_node_spec_t spec = {&rig->loop,
                           &rig->net,
                           wg_memory_kv_attach(rig->disk, &rig->loop),
                           .deployment = deployment,
                           .name = "a",
                           .address = "a:1"};
    if (wg_node_create(&spec, &rig->node, &error) != WG_OK)
        wg_panic(__FILE__, __LINE__, error.message);
    wg_fuzz_pass(&rig->loop, WG_SECONDS(1));
}

void wg_fuzz_node_stop(wg_fuzz_node_t *rig)
{
    wg_node_destroy(rig->node);
    wg_memory_kv_destroy(rig->disk);
    wg_loop_clear(&rig->loop);
}
