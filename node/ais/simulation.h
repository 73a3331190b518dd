/* Runs the processor on datagrams with given times, with no node and no socket. The monotonic
 * clock is the given time, the wall clock 1700000000 s more, and group ids count up. */
#pragma once

#include "node/ais/plan.h"

/* Fill it, and zero the rest. All but `routing` is borrowed. */
typedef struct {
    wg_ais_settings_t settings;
    const char *const *target_names; /* As routes name them. */
    wg_ais_routing_t *routing;
    /* Gets each datagram for each of its targets. */
    void (*send)(void *context, size_t target, wg_bytes_t datagram);
    void *context;

    wg_ais_processor_t processor;
    wg_cells_t seen;
    wg_buffer_t source;
} wg_ais_simulation_t;

void wg_ais_simulation_start(wg_ais_simulation_t *simulation);
/* `sender` is "ip:port" or "[ip]:port". */
void wg_ais_simulation_hear(wg_ais_simulation_t *simulation, const wg_ais_naming_t *naming,
                            wg_bytes_t sender, int64_t at_ms, wg_bytes_t datagram);
/* Replaces the table; NULL or JSON's null turns routing off. */
WG_NODISCARD wg_status_t wg_ais_simulation_route(wg_ais_simulation_t *simulation,
                                                 const json_t *section, wg_error_t *error);
void wg_ais_simulation_clear(wg_ais_simulation_t *simulation);

/* Runs one case, as docs/ais.md describes it, and gives the datagrams of each forwarder. */
WG_NODISCARD wg_status_t wg_ais_run_case(const json_t *description, json_t **outputs,
                                         wg_error_t *error);
