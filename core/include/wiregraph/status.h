/* How every WireGraph function reports failure. */
#ifndef WIREGRAPH_STATUS_H
#define WIREGRAPH_STATUS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define WG_API extern "C" __attribute__((visibility("default")))
#else
#define WG_API extern __attribute__((visibility("default")))
#endif
#define WG_NODISCARD __attribute__((warn_unused_result))

/* Durations are nanoseconds. */
#define WG_US(n) ((int64_t)(n)*1000)
#define WG_MS(n) ((int64_t)(n)*1000000)
#define WG_SECONDS(n) ((int64_t)(n)*1000000000)

/* The numbers travel on the wire. */
typedef enum {
    WG_OK = 0,
    WG_INVALID = 1,     /* Bad input. */
    WG_NOT_FOUND = 2,   /* No such route, node or record. */
    WG_CONFLICT = 3,    /* Somebody else holds or changed it. */
    WG_LIMIT = 4,       /* Past a stated limit. */
    WG_DENIED = 5,      /* The caller lacks a capability. */
    WG_UNAVAILABLE = 6, /* Unreachable at present; trying again may work. */
    WG_TIMEOUT = 7,
    WG_IO = 8,
    WG_FULL = 9,
    WG_DAMAGED = 10,
    WG_UNSUPPORTED = 11, /* Of a newer version, or left out of this build. */
    WG_GONE = 12,        /* Expired or evicted. */
    WG_INCOMPLETE = 13,  /* Done, but with gaps or without some nodes. */
} wg_status_t;

/* Filled on failure with what failed and the remedy. May be passed as NULL. */
typedef struct {
    wg_status_t status;
    char message[512];
} wg_error_t;

/* Borrowed bytes. */
typedef struct {
    const uint8_t *data;
    size_t size;
} wg_bytes_t;

#endif
