/* One running device: its link, its lifecycle, and a driver for what it speaks. */
#pragma once

#include "node/devices/lifecycle.h"

typedef struct wg_device wg_device_t;

typedef struct {
    void *(*create)(wg_device_t *device);
    void (*link)(void *driver, bool up);
    void (*writable)(void *driver);
    void (*received)(void *driver, wg_bytes_t bytes);
    /* States its shadows, and calls wg_device_route_facts for each of its routes. */
    void (*report)(void *driver, wg_facts_t *facts);
    void (*drain)(void *driver);
    void (*destroy)(void *driver);
} wg_driver_t;

extern const wg_driver_t wg_plain_driver, wg_agent_driver;

struct wg_device {
    wg_node_t *node;
    const wg_device_plan_t *plan;
    char label[WG_NAME_SIZE + 16]; /* For counters. */
    wg_link_supervisor_t supervisor;
    wg_lifecycle_t lifecycle;
    const wg_driver_t *driver;
    void *state;
    bool up;
    uint64_t *received_bytes;
    wg_provider_t provider;
};

/* Borrows `plan` and `opener`. */
wg_device_t *wg_device_create(wg_node_t *node, const wg_device_plan_t *plan, wg_opener_t *opener);
void wg_device_drain(wg_device_t *device);
void wg_device_destroy(wg_device_t *device);

/* States the edge to or from the device and, if the route is not flowing, why. `last_ns` is when
 * the route last had a record, or WG_NO_TIME. */
void wg_device_route_facts(const wg_device_t *device, const wg_route_t *route, int64_t last_ns,
                           wg_facts_t *facts);
