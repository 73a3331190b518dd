/* A publisher's side of the payloads that it keeps until they are opened (RFC 8.4.1). */
#pragma once

#include "links/channel.h"
#include "node/payload/reference.h"

typedef struct wg_source wg_source_t;

typedef struct {
    wg_route_t route;
    /* False if it is gone. `*payload` must last until the next call. */
    bool (*open)(void *context, uint64_t key, wg_bytes_t *payload);
    void *context;
    uint64_t secret[2]; /* Random. */
} wg_source_spec_t;

/* Makes itself known to the node before any record that is published after this. */
wg_source_t *wg_source_create(wg_loop_t *loop, wg_channel_t *channel, const wg_source_spec_t *spec);
/* Appends the reference to one of its payloads to a record's `extra`. */
void wg_source_refer(const wg_source_t *source, uint64_t key, uint64_t size, wg_buffer_t *extra);
/* Accepts NULL. */
void wg_source_destroy(wg_source_t *source);
