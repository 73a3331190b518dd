/* Frames between two processes through shared memory: the sender fills a frame where the receiver
 * reads it. Each side owns the ring that it writes, and a Unix socket carries only positions, so
 * either may die at any moment without harm to the other. Nothing here blocks; one thread each.
 * docs/devices.md gives the protocol. */
#ifndef WIREGRAPH_SHM_H
#define WIREGRAPH_SHM_H

#include <wiregraph/status.h>

enum { WG_SHM_MAX_FRAMES = 64 }; /* Sent and not yet released. */

typedef struct wg_shm wg_shm_t;

/* Connects to the socket of a `shared_memory` device. `ring_bytes` bounds what is in flight from
 * this side. NULL on failure, with errno set. */
WG_API wg_shm_t *wg_shm_connect(const char *path, size_t ring_bytes);
/* The same on a connected SOCK_SEQPACKET socket, which it takes even on failure. */
WG_API wg_shm_t *wg_shm_attach(int socket_fd, size_t ring_bytes);
/* Accepts NULL. */
WG_API void wg_shm_close(wg_shm_t *shm);
/* Call wg_shm_receive whenever this is readable. */
WG_API int wg_shm_fd(const wg_shm_t *shm);

/* Room for a frame, or NULL until wg_shm_receive has learnt that earlier ones were released. */
WG_API uint8_t *wg_shm_reserve(wg_shm_t *shm, size_t size);
/* Sends the first `size` bytes of what was reserved. False if the other side has gone. */
WG_API bool wg_shm_commit(wg_shm_t *shm, size_t size);
/* How many frames the other side has yet to release. */
WG_API size_t wg_shm_in_flight(const wg_shm_t *shm);

/* WG_OK with the next frame, which is valid until it is released; WG_UNAVAILABLE if there is none
 * yet; WG_GONE once the other side has gone; WG_INVALID if it broke the protocol. */
WG_API wg_status_t wg_shm_receive(wg_shm_t *shm, wg_bytes_t *frame);
/* Gives back the oldest frame received. */
WG_API void wg_shm_release(wg_shm_t *shm);

#endif
