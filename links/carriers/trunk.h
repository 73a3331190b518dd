/* Pipes over one framed carrier, so that two nodes can hold their sessions over a serial line, UDP
 * or a radio. Pipes take turns, and each has its own credit: none waits long behind another. */
#pragma once

#include "links/pipe.h"

typedef struct wg_trunk wg_trunk_t;

typedef struct {
    bool leads;         /* True at exactly one end. */
    size_t chunk_bytes; /* The most that a pipe sends in its turn. */
    int64_t patience_ns;
    const char *address; /* What pipes show as their other end. */
    /* One message, or false for want of room. */
    bool (*send)(void *context, wg_bytes_t message);
    /* Takes a pipe that the other end opened. */
    void (*accept)(void *context, wg_pipe_t *pipe);
    void *context;
} wg_trunk_spec_t;

wg_trunk_t *wg_trunk_create(wg_loop_t *loop, const wg_trunk_spec_t *spec);
/* Its pipes are closed, and stay valid until their owners destroy them. */
void wg_trunk_destroy(wg_trunk_t *trunk);

/* Whether there is a session; its end closes every pipe. Also call it when there is room again. */
void wg_trunk_link(wg_trunk_t *trunk, bool up);
/* False if the other end broke the protocol. */
bool wg_trunk_receive(wg_trunk_t *trunk, wg_bytes_t message);
/* NULL while there is no session. */
wg_pipe_t *wg_trunk_dial(wg_trunk_t *trunk);
