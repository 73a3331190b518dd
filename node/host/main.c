#include "node/host/command.h"

int main(int argc, char **argv)
{
    return wg_command_main(argc, argv);
}
