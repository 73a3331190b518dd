#include "node/host/client.h"

const wg_option_t wg_client_options[] = {
    {"at", "HOST:PORT", "Ask a remote node instead, with the credentials in --data if it has any"},
    {0},
};
