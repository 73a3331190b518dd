#include "fuzz.h"
#include "node/config/deployment.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* That key loads code. */
    if (size && memmem(data, size, "libraries", strlen("libraries")))
        return 0;
    wg_deployment_t *deployment;
    wg_error_t error = {0};
    if (wg_deployment_parse("fuzz.yaml", wg_bytes(data, size), &deployment, &error) == WG_OK)
        wg_deployment_release(deployment);
    else
        WG_ASSERT(strstr(error.message, "fuzz.yaml:") == error.message);
    return 0;
}
