/* The link classes of RFC 17.1, what each can promise, and the planner that raises it. */
#pragma once

#include "links/pipe.h"

typedef enum {
    WG_LINK_IN_PROCESS,
    WG_LINK_SHARED_MEMORY,
    WG_LINK_SERIAL,
    WG_LINK_USB_CDC,
    WG_LINK_BLE,
    WG_LINK_RADIO,
    WG_LINK_TCP,
    WG_LINK_UDP,
    WG_LINK_CLASSES
} wg_link_class_t;

/* RFC 17.2. */
typedef enum {
    WG_CAN_ORDERED = 1 << 0,
    WG_CAN_RELIABLE = 1 << 1,
    WG_CAN_REPLAYABLE = 1 << 2,
    WG_CAN_ZERO_COPY = 1 << 3,
    WG_CAN_PAYLOAD_LAZY_OPEN = 1 << 4,
    WG_CAN_ENCRYPTED = 1 << 5,
    WG_CAN_AUTHENTICATED = 1 << 6,
    WG_CAN_CLOCK_SYNC = 1 << 7,
    WG_CAN_MTU_BOUND = 1 << 8,
} wg_link_capability_t;

/* By class and by bit, each ending with NULL. */
extern const char *const wg_link_class_names[], *const wg_link_capability_names[];

/* Each class reads only its own members. Text is borrowed. */
typedef struct {
    wg_link_class_t class;
    const char *path; /* A tty, which may be a glob; a socket; or an in-process channel's name. */
    uint32_t baud, data_bits, stop_bits;
    enum { WG_PARITY_NONE, WG_PARITY_EVEN, WG_PARITY_ODD } parity;
    bool hardware_flow;
    char listen[WG_ADDRESS_SIZE], remote[WG_ADDRESS_SIZE];
    uint32_t mtu;     /* The largest datagram; of a byte stream, the largest checksummed frame. */
    uint32_t bitrate; /* On the air. */
    double duty;      /* The share of the time that a radio may transmit. */
    const char *address, *notify_uuid, *write_uuid;
    const char *dtls_key_file, *dtls_identity; /* NULL for UDP in the clear. */
    uint32_t needs;                            /* Capabilities. */
    int64_t timeout_ns;                        /* Silence that ends a framed session. */
} wg_link_spec_t;

/* What the other end speaks. */
typedef enum {
    WG_PROTOCOL_PLAIN, /* Nothing of ours, so nothing can be added. */
    WG_PROTOCOL_AGENT,
    WG_PROTOCOL_NODE,
} wg_link_protocol_t;

typedef struct {
    uint32_t capabilities; /* With the middleware. */
    bool framed;           /* By wiregraph/arq.h. */
    bool retransmits, resequences, fragments;
    char text[256]; /* All of this, for people. */
} wg_link_plan_t;

uint32_t wg_link_capabilities(wg_link_class_t class);
/* Whether it keeps the bounds of what is sent, rather than carrying a stream of bytes. */
bool wg_link_has_datagrams(wg_link_class_t class);

/* Binds directly, adds middleware, or fails with the reason that `needs` cannot be met. */
WG_NODISCARD wg_status_t wg_link_plan(const wg_link_spec_t *spec, wg_link_protocol_t protocol,
                                      wg_link_plan_t *plan, wg_error_t *error);
