/* The step function of a control loop, in a shared library of the user's; see docs/control.md. */
#ifndef WIREGRAPH_CONTROL_H
#define WIREGRAPH_CONTROL_H

#include <wiregraph/status.h>

/* One epoch. Each array holds the numeric and bool fields in the order of the deployment file:
 * route by route, and field by field. A release may add members at its end. */
typedef struct {
    uint64_t epoch;       /* From 1. */
    double dt;            /* Seconds since the last epoch that ran; 0 in the first. */
    const double *inputs; /* The sealed snapshot. */
    double *state;        /* Kept from epoch to epoch. */
    double *outputs;      /* Zero at first. */
    size_t input_count, state_count, output_count;
} wg_epoch_t;

/* Pure and quick: it runs on the node's scheduler. Returns false to write nothing. */
typedef bool wg_step_t(wg_epoch_t *epoch);

#endif
