/* Messages once and in order over a link that loses, damages, repeats and reorders frames:
 * checksums, selective retransmission, resequencing and fragmentation. Freestanding, with no heap
 * and no clock; boards and nodes run this same code. docs/firmware.md gives the frames. */
#ifndef WIREGRAPH_ARQ_H
#define WIREGRAPH_ARQ_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { WG_ARQ_MIN_MTU = 16, WG_ARQ_MAX_WINDOW = 32, WG_ARQ_OVERHEAD = 6 };

/* The bytes that `frames` needs. */
#define WG_ARQ_FRAME_BYTES(window, mtu) (2 * (size_t)(window) * (size_t)(mtu))

typedef struct {
    uint32_t sent_ms, order;
    uint16_t size; /* 0 if free. */
    uint8_t tries;
} wg_arq_slot_t;

typedef struct {
    uint16_t mtu;           /* The largest frame. A session uses the lesser of the two ends'. */
    uint8_t window;         /* Frames in flight: a power of two, likewise. */
    bool lossless;          /* The link loses nothing, so nothing is sent twice. */
    uint32_t round_trip_ms; /* A generous first guess. */
    uint32_t timeout_ms;    /* Silence that ends a session. The same at both ends. */
    wg_arq_slot_t *slots;   /* Twice `window`. */
    uint8_t *frames;
    uint8_t *message; /* Where fragments are joined. A longer message ends the session. */
    size_t message_capacity;

    /* Sends one frame whole, or returns false: poll again when there is room. */
    bool (*transmit)(void *context, const uint8_t *frame, size_t size);
    /* These two may call wg_arq_write and nothing else. What was in flight when a session ends
     * is forgotten. */
    void (*deliver)(void *context, const uint8_t *message, size_t size);
    void (*session)(void *context, bool up);
    void *context;
} wg_arq_spec_t;

typedef struct {
    wg_arq_spec_t spec;
    uint32_t local, peer, former_peer;
    uint16_t mtu;
    uint8_t window;
    bool up, hello_due, ack_due, measured;
    uint32_t next, acked, expected; /* Frame numbers. */
    uint32_t order, acked_order;    /* Count transmissions. */
    uint32_t smoothed_ms, retry_ms, heard_ms, spoke_ms;
    size_t message_size;
    uint32_t refused, retransmitted; /* Frames, since init. */
} wg_arq_t;

/* `seed` should differ from one start to the next, but need not. */
void wg_arq_init(wg_arq_t *arq, const wg_arq_spec_t *spec, uint32_t seed);
/* Ends the session and seeks another. */
void wg_arq_reset(wg_arq_t *arq);

/* Takes as much of a message, which is not empty, as the window has room for. Offer the rest
 * before any other message. */
size_t wg_arq_write(wg_arq_t *arq, const uint8_t *message, size_t size);
void wg_arq_receive(wg_arq_t *arq, const uint8_t *frame, size_t size, uint32_t now_ms);
/* Transmits what is due. Call it after the other two, and within the milliseconds it returns. */
uint32_t wg_arq_poll(wg_arq_t *arq, uint32_t now_ms);

/* Frames on a byte stream: consistent overhead byte stuffing, with a zero after each. */
#define WG_COBS_BYTES(size) ((size) + (size) / 254 + 2)

size_t wg_cobs_encode(const uint8_t *frame, size_t size, uint8_t *out);

/* Set the first two members and zero the rest. */
typedef struct {
    uint8_t *frame;
    size_t capacity, size;
    uint8_t run, code;
} wg_cobs_t;

/* Returns the size of the frame that this byte completes, or 0. Noise gives frames that fail
 * their checksums. */
size_t wg_cobs_decode(wg_cobs_t *cobs, uint8_t byte);

#ifdef __cplusplus
}
#endif

#endif
