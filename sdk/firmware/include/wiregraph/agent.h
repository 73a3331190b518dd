/* The firmware agent: makes a microcontroller's sensors and actuators routes of a mesh. It is
 * freestanding C11 and uses no heap. docs/firmware.md walks through a port. */
#ifndef WIREGRAPH_AGENT_H
#define WIREGRAPH_AGENT_H

#include <wiregraph/arq.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    WG_AGENT_MAX_VALUES = 60,   /* Bytes of one reading, command or report. */
    WG_AGENT_MAX_MESSAGE = 192, /* Bounds a channel's route, fields and state together. */
    WG_AGENT_MAX_MTU = 128,
};

/* All that a board supplies. */
typedef struct {
    /* Microseconds since boot. */
    uint64_t (*now_us)(void);
    /* Takes all of the bytes, or returns false. */
    bool (*write)(const uint8_t *bytes, size_t size);
    /* Without waiting; on a datagram link, one datagram. */
    size_t (*read)(uint8_t *bytes, size_t capacity);
    /* Optional: masks interrupts, or puts them back. With it, handlers may publish. */
    void (*exclude)(bool begin);
} wg_agent_board_t;

/* Optional NOR flash, which keeps readings while the node is away, and across a power cut. */
typedef struct {
    uint32_t page_bytes, pages; /* At least two pages, each a multiple of `slot_bytes`. */
    uint32_t slot_bytes;        /* At least 11 more than the largest reading. */
    void (*read)(uint32_t at, uint8_t *bytes, size_t size);
    /* Clears bits; the first byte of a slot is programmed more than once. */
    void (*program)(uint32_t at, const uint8_t *bytes, size_t size);
    void (*erase)(uint32_t page);
} wg_flash_t;

/* One route. Values are little-endian, in the order of `fields` and without padding. */
typedef struct {
    const char *route;  /* "read.raw.pump.motor.temp", or a write route. */
    const char *fields; /* "celsius:f32,rpm:u32". */

    /* For wg_agent_sample. With a `deadband`, only a value that far from the last one sent is
     * sent. With a `window`, so many values become one reading of three i32: least, mean, most. */
    uint32_t deadband;
    uint16_t window;

    /* For a write route. `apply` returns false to refuse. */
    bool (*apply)(const uint8_t *values, size_t size);
    bool action;              /* Each command is a deed, rather than a state. */
    const char *state_fields; /* NULL if they are `fields`. */
    const void *state;        /* What is reported; read during wg_agent_poll. */
    uint8_t state_size;
} wg_agent_channel_t;

/* The agent's own, one for each channel. */
typedef struct {
    uint32_t lost, last_id;
    uint8_t result;
    bool result_due, report_due, reported, sampled;
    uint16_t count;
    int32_t least, most;
    int64_t sum;
} wg_agent_slot_t;

typedef struct {
    const wg_agent_board_t *board;
    const wg_flash_t *flash; /* May be NULL. */
    const wg_agent_channel_t *channels;
    wg_agent_slot_t *slots;
    uint8_t channel_count; /* At most 63. */

    uint8_t *ring; /* Readings wait here, at 10 bytes more each, until the node has stored them. */
    size_t ring_bytes;
    uint8_t *frames;            /* WG_ARQ_FRAME_BYTES(window, mtu). */
    wg_arq_slot_t *frame_slots; /* Twice `window`. */
    uint8_t window, mtu;
    bool datagrams;      /* The link keeps frames apart, as UDP and radios do. */
    uint32_t timeout_ms; /* The device's `timeout` in the deployment file; 0 for 20 s. */
    uint32_t seed;       /* Anything that differs between boots, if the board has such a thing. */
} wg_agent_spec_t;

/* Readings that the node has not confirmed: the oldest in flash, the rest in the ring. */
typedef struct {
    uint32_t first, sent; /* Entry numbers: the oldest, and the next to send. */
    uint32_t flash_head, flash_count, inherited; /* The last counts those of an earlier boot. */
    size_t head, used, cursor; /* Bytes of the ring; `cursor` counts from `head`. */
} wg_agent_log_t;

typedef struct {
    wg_agent_spec_t spec;
    wg_arq_t arq;
    wg_cobs_t cobs;
    wg_agent_log_t log;
    uint64_t token, entry_us, clock_us;
    uint8_t stage, announced;
    bool positioned;
    size_t out_size, out_sent;
    uint8_t out[WG_AGENT_MAX_MESSAGE], in[WG_AGENT_MAX_VALUES + 14], frame[WG_AGENT_MAX_MTU];
} wg_agent_t;

/* False if the spec is past a limit. `agent` must not move. */
bool wg_agent_init(wg_agent_t *agent, const wg_agent_spec_t *spec);
/* Does all that is due. Call it when bytes have come or can be written, after publishing, and
 * within the milliseconds that it returns. */
uint32_t wg_agent_poll(wg_agent_t *agent);
bool wg_agent_connected(const wg_agent_t *agent);

/* Stamps and stages one reading. False if the ring is full: the route then gets a gap record with
 * the exact count. */
bool wg_agent_publish(wg_agent_t *agent, uint8_t channel, const void *values, size_t size);
/* The same for one i32, through the channel's deadband or window. */
bool wg_agent_sample(wg_agent_t *agent, uint8_t channel, int32_t value);
/* Reports a write route's state, which has changed by itself. */
void wg_agent_report(wg_agent_t *agent, uint8_t channel);

#ifdef __cplusplus
}
#endif

#endif
