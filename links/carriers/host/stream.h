/* What ttys and TCP connections share: a descriptor that carries bytes. */
#pragma once

#include "links/carriers/host/carriers.h"

typedef struct {
    wg_carrier_t carrier;
    wg_poller_t *poller;
    wg_watch_t watch;
    int fd; /* -1 while there is none. */
    bool is_socket, opened, refused;
    wg_carrier_event_t ending; /* What the end of the stream is reported as. */
    wg_buffer_t rest;          /* Of a send that the kernel took in part. */
    uint64_t sent_bytes;
    WG_VECTOR(struct wg_send_limit) limits;
    wg_task_t overdue;
} wg_byte_stream_t;

void wg_byte_stream_init(wg_byte_stream_t *stream, wg_poller_t *poller,
                         const wg_carrier_ops_t *ops);
/* Takes the descriptor. The carrier opens when that is first writable. */
void wg_byte_stream_attach(wg_byte_stream_t *stream, int fd);
/* Closes it without an event, dropping what is unsent. */
void wg_byte_stream_detach(wg_byte_stream_t *stream);
bool wg_byte_stream_send(wg_carrier_t *carrier, wg_bytes_t bytes);
void wg_byte_stream_limit(wg_carrier_t *carrier, int64_t deadline_ns);
