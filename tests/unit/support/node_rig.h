/* Node `a` of a deployment, alone, with its disk in memory and under virtual time. */
#pragma once

#include "node/config/deployment.h"
#include "node/node.h"
#include "storage/memory_kv.h"

typedef struct {
    wg_loop_t loop;
    wg_net_t net;
    wg_memory_kv_t *disk;
    wg_deployment_t *deployment;
    wg_node_t *node;
} wg_node_rig_t;

/* Does not start the node. */
void wg_node_rig_init(wg_node_rig_t *rig, const char *file);
/* On the disk as it is. To crash the node, destroy it first. */
void wg_node_rig_start(wg_node_rig_t *rig);
void wg_node_rig_pass_a_second(wg_node_rig_t *rig);
/* Destroys the node too. */
void wg_node_rig_clear(wg_node_rig_t *rig);
