#include <stdio.h>
#include <string.h>

#include "node/host/command.h"

int main(int argc, char **argv)
{
    for (const wg_command_t *const *command = wg_commands; argc > 1 && *command; command++) {
        if (strcmp((*command)->name, argv[1]) == 0)
            return (*command)->run(argc - 1, argv + 1);
    }
    fputs("usage: wiregraph COMMAND [OPTION]...\n", stderr);
    return 2;
}
