/* A command of the `wiregraph` program. Each NAME_command.c under node/ defines wg_NAME_command,
 * and the build lists it. */
#pragma once

#include "core/base/status.h"

typedef struct {
    const char *name;    /* Its name on the command line. */
    const char *summary; /* One line. */
    /* Returns the exit status. `argv[0]` is the command's name. */
    int (*run)(int argc, char **argv);
} wg_command_t;

/* By name, ending with NULL. */
extern const wg_command_t *const wg_commands[];
