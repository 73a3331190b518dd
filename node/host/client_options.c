#include "node/host/client.h"

const wg_option_t wg_client_options[] = {
    {"at", "HOST:PORT", "Ask a remote node instead of the local one"},
    {0},
};
