/* A Zenoh router with the configuration file that it is given. libzenohc comes without zenohd. */
#include <stdio.h>
#include <unistd.h>

#include "zenoh_session.h"

int main(int argc, char **argv)
{
    z_owned_session_t session;
    if (argc != 2 || !zenoh_open(&session, argv[1]))
        return 1;
    fputs("ready\n", stderr);
    for (;;)
        pause();
}
