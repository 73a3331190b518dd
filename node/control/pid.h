/* A PID controller that neither winds up at its limits nor kicks when the setpoint jumps. */
#pragma once

#include <stdbool.h>

typedef struct {
    double kp, ki, kd, least, most;
} wg_pid_gains_t;

/* Zero is at rest. */
typedef struct {
    double integral, last_measured;
} wg_pid_t;

/* `dt` is in seconds; 0 begins anew but for the integral. */
double wg_pid_step(wg_pid_t *pid, const wg_pid_gains_t *gains, double setpoint, double measured,
                   double dt);
