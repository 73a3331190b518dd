#include "node/control/pid.h"

#include <math.h>

double wg_pid_step(wg_pid_t *pid, const wg_pid_gains_t *gains, double setpoint, double measured,
                   double dt)
{
    double error = setpoint - measured;
    if (!isfinite(error))
        return NAN;
    double slope = dt > 0 ? (measured - pid->last_measured) / dt : 0;
    double direct = gains->kp * error - gains->kd * slope;
    /* The integral may grow only as far as brings the output to a limit. */
    double least = fmin(pid->integral, gains->least - direct),
           most = fmax(pid->integral, gains->most - direct);
    pid->integral = fmax(least, fmin(pid->integral + gains->ki * error * dt, most));
    pid->last_measured = measured;
    return fmax(gains->least, fmin(direct + pid->integral, gains->most));
}
