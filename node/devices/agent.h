/* A board that runs the firmware agent: what agent_driver.c and agent_channels.c share. */
#pragma once

#include <wiregraph/agent_protocol.h>

#include "node/devices/device.h"

typedef struct wg_board wg_board_t;

/* A route of the board, from the deployment file or from its announcement. */
typedef struct {
    wg_link_t link;
    wg_board_t *board;
    bool planned;
    int number; /* In the present session, or -1. */
    /* Of a sensor, only `route` and `schema`. The schemas are retained. */
    wg_binding_spec_t spec;
    wg_binding_t *binding; /* NULL for a sensor. */
    wg_spout_t spout;
    wg_taints_t taints;
    int64_t last_ns;
    uint64_t awaited; /* How far its writer must have settled for the checkpoint. */
    uint64_t staged;  /* How far its writer had accepted when the board's place was last kept. */
} wg_board_channel_t;

struct wg_board {
    wg_device_t *device;
    wg_list_t channels;
    wg_board_channel_t *numbered[WG_AGENT_MAX_CHANNELS + 1];
    wg_buffer_t scratch;
    uint64_t *refused;

    uint64_t token; /* Names the board's boot. */
    bool greeted, rebooted, positioned, token_unsaved;
    size_t command_max_bytes;
    /* Entries of the board's log: the next to arrive, the first that is new to this node, the one
     * stored, the one being settled, and the one that the board was told. */
    uint32_t arriving, next, saved, checkpoint, confirmed;
    uint64_t entry_us;
    /* The board's clock is at least the node's plus this, as of `offset_at_ns`. */
    int64_t offset_ns, offset_at_ns;
    wg_task_t progress;
};

/* Adds those of the deployment file. */
void wg_board_open_channels(wg_board_t *board);
/* Takes the body of a WG_AGENT_CHANNEL. */
WG_NODISCARD wg_status_t wg_board_announce(wg_board_t *board, wg_bytes_t body, wg_error_t *error);
void wg_board_close_channel(wg_board_channel_t *channel);

/* The channel's actuator. */
bool wg_board_send(void *channel, const wg_order_t *order);
