/* Prints a route's records: what `sub` and `replay` share. */
#pragma once

#include "node/host/command.h"

/* Reads the route from the first operand, and the options that follow.c names. With `bounded` it
 * prints history and stops. Gaps go to standard error and give WG_INCOMPLETE. */
WG_NODISCARD wg_status_t wg_follow(const wg_arguments_t *arguments, bool bounded,
                                   wg_error_t *error);
