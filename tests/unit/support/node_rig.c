#include "support/node_rig.h"

#include "unit.h"

void wg_node_rig_init(wg_node_rig_t *rig, const char *file)
{
    *rig = (wg_node_rig_t){.disk = wg_memory_kv_create()};
    ck_assert_int_eq(wg_deployment_parse("test", wg_text(file), &rig->deployment, NULL), WG_OK);
    wg_loop_init(&rig->loop, 1, WG_SECONDS(1));
}

void wg_node_rig_start(wg_node_rig_t *rig)
{
    wg_node_spec_t spec = {&rig->loop, &rig->net, wg_memory_kv_attach(rig->disk, &rig->loop),
                           .deployment = rig->deployment, .name = "a"};
    ck_assert_int_eq(wg_node_create(&spec, &rig->node, NULL), WG_OK);
}

void wg_node_rig_pass_a_second(wg_node_rig_t *rig)
{
    for (int ms = 0; ms < 1000; ms++)
        wg_loop_turn(&rig->loop, rig->loop.now_ns + WG_MS(1));
}

void wg_node_rig_clear(wg_node_rig_t *rig)
{
    wg_node_destroy(rig->node);
    wg_deployment_release(rig->deployment);
    wg_memory_kv_destroy(rig->disk);
    wg_loop_clear(&rig->loop);
}
