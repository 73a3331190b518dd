/* Turns the units of a plain device into the records of one route. */
#pragma once

#include "node/devices/plan.h"
#include "node/format/csv.h"
#include "node/format/import.h"
#include "node/writes/spout.h"

typedef struct {
    const wg_input_plan_t *plan;
    wg_spout_t spout;
    int64_t last_ns; /* Of its last record, or WG_NO_TIME. */
    wg_buffer_t payload;
    wg_importer_t *importer;
    wg_csv_row_t row;
    int columns[WG_COLUMNS_MAX];
    size_t column_count;
} wg_input_t;

/* `input` must not move. */
void wg_input_open(wg_input_t *input, wg_mesh_t *mesh, const wg_input_plan_t *plan,
                   const char *device);
/* False if the unit is not of this route. */
bool wg_input_offer(wg_input_t *input, wg_bytes_t unit, int64_t now_ns);
void wg_input_close(wg_input_t *input);
