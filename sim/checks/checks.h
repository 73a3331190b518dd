/* The checkers. Each fails the run with wg_world_fail, under its own name. */
#pragma once

#include "sim/workload.h"

/* delivery.c: every record arrives once and in order, or a gap record says why not. */
void wg_delivery_open(wg_sink_t *sink, wg_cursor_t start);
void wg_delivery_check(wg_sink_t *sink, const wg_batch_t *batch);
/* Acknowledged records that the subscriber has yet to reach. */
uint64_t wg_delivery_lag(const wg_sink_t *sink);
bool wg_delivery_complete(const wg_sink_t *sink, wg_error_t *waiting);

/* credits.c: on one connection, no batch begins without credit. It reads the wire, and so does
 * not rely on either end's accounts. Zero is a new connection. */
typedef struct {
    wg_buffer_t partial[2];
    wg_map_t streams;
} wg_credit_check_t;

void wg_credit_check_feed(wg_credit_check_t *check, wg_machine_t *sender, size_t side,
                          wg_bytes_t bytes);
void wg_credit_check_clear(wg_credit_check_t *check);

/* health.c: what each node buffers is bounded, and once faults stop all agree. */
void wg_memory_check(wg_world_t *world);
bool wg_mesh_converged(wg_world_t *world, wg_error_t *waiting);

/* raft.c: election safety, log matching, leader completeness and state-machine safety. */
typedef struct wg_raft_check wg_raft_check_t;

wg_raft_check_t *wg_raft_check_create(wg_world_t *world);
void wg_raft_check_destroy(wg_raft_check_t *check);
/* After each turn of a node. */
void wg_raft_check_inspect(wg_raft_check_t *check, wg_machine_t *machine);
/* The node that was elected last; the first node before any was. */
uint32_t wg_raft_check_leader(const wg_raft_check_t *check);
bool wg_raft_check_converged(const wg_raft_check_t *check, wg_error_t *waiting);

/* linearizable.c: judges what the clients of one register saw, and nothing else. */
typedef struct {
    uint64_t value; /* Each write has its own, from 1; a read of 0 found none. */
    bool writes;
    int64_t began_ns;
    int64_t ended_ns; /* WG_NEVER for a write that may or may not have happened. */
} wg_register_call_t;

/* Reorders `history`. If false, `why` names operations that no order can reconcile. */
bool wg_linearizable(wg_register_call_t *history, size_t count, wg_error_t *why);

/* kv_clients.c: the clients that make such histories. */
typedef struct wg_kv_clients wg_kv_clients_t;

wg_kv_clients_t *wg_kv_clients_create(wg_world_t *world);
void wg_kv_clients_destroy(wg_kv_clients_t *clients);
/* True once each has had a write and then reads answered after the faults stopped. */
bool wg_kv_clients_done(const wg_kv_clients_t *clients, wg_error_t *waiting);
void wg_kv_clients_judge(wg_kv_clients_t *clients);
