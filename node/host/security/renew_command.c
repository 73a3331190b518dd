#include <stdio.h>

#include "node/host/client.h"
#include "node/host/security/enrolment.h"
#include "node/host/security/trust.h"

static wg_status_t renew_own(wg_client_t *client, wg_credentials_t *credentials, wg_error_t *error)
{
    if (!client->address)
        return wg_fail(error, WG_INVALID, "give the address of the founder, node %s, with --at",
                       credentials->roll.roll->authority_node);
    mbedtls_pk_context key;
    mbedtls_pk_init(&key);
    wg_key_generate(&key);
    wg_buffer_t request = {0}, answer = {0};
    wg_application_pack(&key, (wg_bytes_t){0}, &request);
    wg_digest_t authority = wg_certificate_digest(&credentials->authority_certificate);
    wg_status_t status =
        wg_client_call(client, WG_CERTIFY_CALL, wg_buffer_bytes(&request), 0, &answer, error);
    if (status == WG_OK)
        status = wg_credentials_store(client->arguments->data, &authority, &key,
                                      wg_buffer_bytes(&answer), error);
    wg_buffer_free(&request);
    wg_secret_free(&answer);
    mbedtls_pk_free(&key);
    return status;
}

static wg_status_t run(const wg_arguments_t *arguments, wg_error_t *error)
{
    wg_credentials_t credentials;
    wg_client_t client;
    wg_status_t status = wg_credentials_load(arguments->data, &credentials, error);
    if (status == WG_OK && (status = wg_client_open(&client, arguments, error)) == WG_OK) {
        status = credentials.subject.kind == WG_HOLDER_CLIENT || client.address
                     ? renew_own(&client, &credentials, error)
                     : wg_client_call(&client, WG_RENEW_CALL, (wg_bytes_t){0}, 0, NULL, error);
        wg_client_close(&client);
    }
    if (status == WG_OK)
        printf("Renewed the certificate of %s.\n", credentials.subject.name);
    wg_credentials_clear(&credentials);
    return status;
}

const wg_command_t wg_renew_command = {
    .name = "renew",
    .summary = "Replace this host's key and certificate",
    .details =
        "A running node does this by itself when half of its certificate's time has passed.\n"
        "A client asks the founder, with --at, before its own expires.",
    .example = "wiregraph renew\n"
               "wiregraph renew --at shore.example.org:7640",
    .client = true,
    .run = run,
};
