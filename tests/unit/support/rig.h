/* Runs the flows of a deployment as unkindly as the promise allows: a seed decides where batches
 * are cut, how inputs interleave, and when a flow crashes or is reloaded. */
#pragma once

#include "core/graph/pipeline.h"

typedef struct rig rig_t;

enum { RIG_FIELDS = 16, RIG_LOST = -999999 /* As a time, is none. */ };

/* A record whose fields are all numbers, or a gap. */
typedef struct {
    double fields[RIG_FIELDS];
    int64_t time_ns;
    wg_taints_t taints;
    wg_gap_t gap;
} rig_row_t;

typedef WG_VECTOR(rig_row_t) rig_rows_t;

/* `routes` follows a file that declares "left" and "right", each of {t: i64, k: i64, x: i64} with
 * the time t in milliseconds and the key k. A route's name is its last part, after "read.raw.a.a.".
 */
rig_t *rig_create(uint64_t seed, const char *routes, ...) WG_PRINTF(2);
void rig_destroy(rig_t *rig);
/* Moves to other routes, as a reload does. */
void rig_reload(rig_t *rig, const char *routes);

void rig_write(rig_t *rig, const char *name, int64_t t, int64_t k, int64_t x);
/* The next record written bears these. */
void rig_taint(rig_t *rig, wg_taints_t taints);
void rig_gap(rig_t *rig, const char *name, uint64_t missing);
/* Makes crashes rare, for a test with much state. */
void rig_steady(rig_t *rig);
/* Processes all that was written, and then lets that much time pass. */
void rig_run(rig_t *rig, int64_t wait_ns);
/* The same, promising that nothing more will come. */
void rig_finish(rig_t *rig);

/* All that the route has had. Each is valid until the next call. */
rig_rows_t *rig_rows(rig_t *rig, const char *name);
/* As "1,2,3 4,5,6[TAINT] gap:expired:2". */
const char *rig_text(rig_t *rig, const char *name);
