/* One UDPSEC packet, as each of the kinds that a stranger can send. */
#include "fuzz.h"
#include "node/ais/host/udpsec.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    wg_bytes_t packet = wg_bytes(data, size);
    wg_udpsec_handshake_t handshake = {0};
    wg_crypto_start();
    if (wg_udpsec_parse_hello(packet, &handshake))
        wg_udpsec_hello_digest(&handshake);
    wg_udpsec_parse_welcome(packet, &handshake);

    wg_udpsec_keys_t keys = {.keyed = true};
    json_t *message = NULL;
    mbedtls_gcm_init(&keys.sending);
    mbedtls_gcm_init(&keys.receiving);
    WG_ASSERT(mbedtls_gcm_setkey(&keys.receiving, MBEDTLS_CIPHER_ID_AES, (uint8_t[32]){1}, 256) ==
              0);
    if (wg_begins_with(packet, WG_UDPSEC_DATA))
        WG_ASSERT(!wg_udpsec_open(&keys, packet, "station", &message));
    wg_udpsec_keys_clear(&keys);
    return 0;
}
