/* A route as server-sent events. It never holds a publisher back: a slow reader gets gaps. */
#pragma once

#include "mesh/streams.h"

typedef struct wg_event_feed wg_event_feed_t;

/* Reads from where `read` says; its `changed` says when to fill again. `caller` is borrowed. */
wg_event_feed_t *wg_event_feed_open(wg_mesh_t *mesh, const wg_caller_t *caller,
                                    const wg_read_spec_t *read);
/* Appends the events that are ready, a few kilobytes at a time. False once it has ended. */
bool wg_event_feed_fill(wg_event_feed_t *feed, wg_buffer_t *out);
/* Accepts NULL. */
void wg_event_feed_close(wg_event_feed_t *feed);
