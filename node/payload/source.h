/* A publisher's side of the payloads that it keeps until they are opened (RFC 8.4.1). */
#pragma once

#include "links/channel.h"
#include "node/payload/reference.h"

typedef struct wg_supplier wg_supplier_t;

typedef struct {
    wg_route_t route;
    /* False if it is gone. `*payload` must last until the next call. */
    bool (*open)(void *context, uint64_t key, wg_bytes_t *payload);
    void *context;
    uint64_t secret[2]; /* Random. */
} wg_supplier_spec_t;

/* Makes itself known to the node before any record that is published after this. */
wg_supplier_t *wg_supplier_create(wg_loop_t *loop, wg_channel_t *channel,
                                  const wg_supplier_spec_t *spec);
/* Appends the reference to one of its payloads to a record's `extra`. */
void wg_supplier_refer(const wg_supplier_t *source, uint64_t key, uint64_t size,
                       wg_buffer_t *extra);
/* Accepts NULL. */
void wg_supplier_destroy(wg_supplier_t *source);
