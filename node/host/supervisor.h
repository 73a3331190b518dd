/* Tells systemd how the node is, by the protocol of sd_notify(3). Under no supervisor it does
 * nothing. */
#pragma once

#include "core/base/loop.h"

/* Zero is safe to stop. */
typedef struct {
    wg_task_t watchdog;
    int64_t period_ns;
} wg_supervisor_t;

/* Sends lines such as "STOPPING=1". */
void wg_supervisor_tell(const char *state);
/* Reports readiness, and from now on that the loop is turning. */
void wg_supervisor_start(wg_supervisor_t *supervisor, wg_loop_t *loop);
void wg_supervisor_stop(wg_supervisor_t *supervisor);
