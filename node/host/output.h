/* Standard output for a command that streams. While a pipe is full the client goes on running,
 * so its session stays up and the node sees a slow reader, not a dead one. */
#pragma once

#include "node/host/client.h"

typedef struct {
    wg_client_t *client;
    int fd;
    wg_buffer_t text; /* Append here. */
    bool terminal;
    bool closed; /* Nobody reads it any more. */
} wg_output_t;

void wg_output_open(wg_output_t *output, wg_client_t *client);
/* Writes all of `text`, unless the output closes or the client is interrupted while it is full. */
WG_NODISCARD wg_status_t wg_output_flush(wg_output_t *output, wg_error_t *error);
void wg_output_close(wg_output_t *output);
