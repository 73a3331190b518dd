#include "node/host/security/authority.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#include "core/base/host/poller.h"
#include "core/base/text.h"
#include "node/host/security/token.h"
#include "proto/message.h"

/* The start of 2025. A clock before it has never been set, and cannot date a certificate. */
#define PLAUSIBLE_SECONDS INT64_C(1735689600)
enum { SMALL_FILE_BYTES = 1024, CLOCK_SLACK_SECONDS = 3600, NAME_BYTES = 16 };

typedef Wiregraph__V1__Invitation invitation_t;

typedef struct {
    const char *data;
    int lock_fd;
    wg_credentials_t own;
    mbedtls_pk_context key;
    wg_arena_t arena;
    wg_buffer_t scratch;
} authority_t;

static wg_status_t open_authority(authority_t *self, const char *data, wg_error_t *error)
{
    *self = (authority_t){.data = data};
    mbedtls_pk_init(&self->key);
    self->lock_fd = open(wg_path(data, "credentials").text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (self->lock_fd >= 0)
        flock(self->lock_fd, LOCK_EX);
    WG_TRY(wg_credentials_load(data, &self->own, error));
    if (self->own.subject.kind != WG_HOLDER_FOUNDER)
        return wg_fail(error, WG_DENIED, "the mesh's authority is on node %s; do this there",
                       self->own.roll.roll->authority_node);
    WG_TRY(wg_secret_read(wg_credentials_path(data, "authority.key").text, &self->scratch, error));
    return wg_key_parse(&self->key, wg_buffer_text(&self->scratch), error);
}

static wg_status_t close_authority(authority_t *self, wg_status_t status)
{
    if (self->lock_fd >= 0)
        close(self->lock_fd);
    wg_credentials_clear(&self->own);
    mbedtls_pk_free(&self->key);
    wg_arena_clear(&self->arena);
    wg_secret_free(&self->scratch);
    return status;
}

static wg_status_t read_small(authority_t *self, const char *path, wg_error_t *error)
{
    self->scratch.size = 0;
    return wg_file_read(path, SMALL_FILE_BYTES, &self->scratch, error);
}

static wg_status_t read_serial(authority_t *self, uint64_t *serial, wg_error_t *error)
{
    wg_path_t path = wg_credentials_path(self->data, "serial");
    WG_TRY(read_small(self, path.text, error));
    *serial = strtoull(wg_buffer_text(&self->scratch), NULL, 10);
    return *serial ? WG_OK : wg_fail(error, WG_DAMAGED, "%s holds no number", path.text);
}

static wg_status_t write_serial(const char *data, uint64_t serial, wg_error_t *error)
{
    char text[32];
    snprintf(text, sizeof text, "%" PRIu64 "\n", serial);
    return wg_file_replace(wg_credentials_path(data, "serial").text, wg_text(text), 0600, error);
}

/* NULL if there is none. */
static invitation_t *read_invitation(authority_t *self, const char *path)
{
    if (read_small(self, path, NULL) != WG_OK)
        return NULL;
    return wg_unpack(&wiregraph__v1__invitation__descriptor, wg_buffer_bytes(&self->scratch),
                     &self->arena);
}

static wg_status_t write_invitation(authority_t *self, const char *path,
                                    const invitation_t *invitation, wg_error_t *error)
{
    self->scratch.size = 0;
    wg_pack(invitation, &self->scratch);
    return wg_file_replace(path, wg_buffer_bytes(&self->scratch), 0600, error);
}

static void write_hex(const uint8_t *bytes, size_t size, char *text)
{
    for (size_t i = 0; i < size; i++)
        snprintf(text + 2 * i, 3, "%02x", bytes[i]);
}

static wg_path_t invitation_path(const char *data, wg_bytes_t secret)
{
    char name[2 * NAME_BYTES + 1];
    write_hex(wg_sha256(secret).bytes, NAME_BYTES, name);
    return wg_path(wg_credentials_path(data, "invitations").text, name);
}

static wg_path_t issued_path(const char *data, const char *name)
{
    return wg_path(wg_credentials_path(data, "issued").text, name);
}

/* Removes those of `name`, and all that expired over a month ago. Returns how many of the first. */
static size_t drop_invitations(authority_t *self, const char *name)
{
    wg_path_t folder = wg_credentials_path(self->data, "invitations");
    DIR *listing = opendir(folder.text);
    size_t count = 0;
    for (struct dirent *entry; listing && (entry = readdir(listing));) {
        wg_path_t path = wg_path(folder.text, entry->d_name);
        const invitation_t *invitation = read_invitation(self, path.text);
        bool named = invitation && strcmp(invitation->name, name) == 0;
        if (named || (invitation && time(NULL) - invitation->expires > 30 * 86400))
            unlink(path.text);
        count += named;
    }
    if (listing)
        closedir(listing);
    wg_folder_sync(folder.text);
    return count;
}

/* `keys` holds the beacon key, and gets a new gossip key. The result borrows from `storage`. */
static Wiregraph__V1__SignedRoll sign_roll(mbedtls_pk_context *key, Wiregraph__V1__Roll roll,
                                           uint8_t keys[WG_ROLL_KEYS_BYTES], wg_buffer_t *storage)
{
    wg_entropy(keys + WG_GOSSIP_KEY_AT, WG_SEAL_KEY_BYTES);
    wg_digest_t keys_digest = wg_sha256(wg_bytes(keys, WG_ROLL_KEYS_BYTES));
    roll.version++;
    roll.keys_digest = wg_binary(WG_KEY(keys_digest));
    wg_pack(&roll, storage);
    size_t size = storage->size;
    wg_digest_t digest = wg_roll_digest(wg_buffer_bytes(storage));
    wg_key_sign(key, &digest, storage);

    Wiregraph__V1__SignedRoll signed_roll = WIREGRAPH__V1__SIGNED_ROLL__INIT;
    signed_roll.roll = wg_binary(wg_bytes(storage->data, size));
    signed_roll.signature = wg_binary(wg_bytes(storage->data + size, storage->size - size));
    signed_roll.keys = wg_binary(wg_bytes(keys, WG_ROLL_KEYS_BYTES));
    return signed_roll;
}

static void pack_certification(wg_buffer_t *certificate, wg_buffer_t *authority,
                               Wiregraph__V1__SignedRoll roll, wg_buffer_t *out)
{
    Wiregraph__V1__Certification answer = WIREGRAPH__V1__CERTIFICATION__INIT;
    answer.certificate = (char *)wg_buffer_text(certificate);
    answer.authority = (char *)wg_buffer_text(authority);
    answer.roll = &roll;
    wg_pack(&answer, out);
}

static wg_status_t write_authority(const char *data, mbedtls_pk_context *key, wg_error_t *error)
{
    WG_TRY(wg_folder_make(wg_credentials_path(data, "invitations").text, error));
    WG_TRY(wg_folder_make(wg_credentials_path(data, "issued").text, error));
    WG_TRY(write_serial(data, 2, error));
    wg_buffer_t pem = {0};
    wg_key_write(key, &pem);
    wg_status_t status = wg_file_replace(wg_credentials_path(data, "authority.key").text,
                                         wg_buffer_bytes(&pem), 0600, error);
    wg_secret_free(&pem);
    return status;
}

wg_status_t wg_authority_found(const char *data, const char *node, wg_error_t *error)
{
    WG_TRY(wg_name_check("the node", node, error));
    if (wg_credentials_exist(data))
        return wg_fail(error, WG_CONFLICT,
                       "%s already has credentials; to found a new mesh, use another --data", data);
    wg_crypto_start();
    mbedtls_pk_context authority_key, node_key;
    mbedtls_x509_crt certificate;
    mbedtls_pk_init(&authority_key);
    mbedtls_pk_init(&node_key);
    mbedtls_x509_crt_init(&certificate);
    wg_key_generate(&authority_key);
    wg_key_generate(&node_key);

    wg_subject_t root = {WG_HOLDER_AUTHORITY, "", 1, WG_NO_EXPIRY};
    wg_subject_t founder = {WG_HOLDER_FOUNDER, "", 2, WG_NO_EXPIRY};
    uint8_t id[8], keys[WG_ROLL_KEYS_BYTES];
    wg_entropy(id, sizeof id);
    wg_entropy(keys, sizeof keys);
    write_hex(id, sizeof id, root.name);
    WG_SET_TEXT(founder.name, node);
    wg_buffer_t root_pem = {0}, node_pem = {0}, storage = {0}, answer = {0};
    wg_certificate_issue(&root, &authority_key, NULL, &authority_key, &root_pem);
    WG_ASSERT(wg_certificate_parse(&certificate, wg_buffer_text(&root_pem), NULL) == WG_OK);
    wg_certificate_issue(&founder, &node_key, &certificate, &authority_key, &node_pem);
    Wiregraph__V1__Roll roll = WIREGRAPH__V1__ROLL__INIT;
    roll.authority_node = founder.name;
    pack_certification(&node_pem, &root_pem, sign_roll(&authority_key, roll, keys, &storage),
                       &answer);

    wg_digest_t digest = wg_certificate_digest(&certificate);
    wg_status_t status = write_authority(data, &authority_key, error);
    if (status == WG_OK)
        status = wg_credentials_store(data, &digest, &node_key, wg_buffer_bytes(&answer), error);
    wg_buffer_free(&root_pem);
    wg_buffer_free(&node_pem);
    wg_buffer_free(&storage);
    wg_secret_free(&answer);
    mbedtls_x509_crt_free(&certificate);
    mbedtls_pk_free(&authority_key);
    mbedtls_pk_free(&node_key);
    return status;
}

static wg_status_t check_name(const authority_t *self, const char *name, wg_error_t *error)
{
    WG_TRY(wg_name_check("the holder", name, error));
    if (strcmp(name, self->own.subject.name) == 0)
        return wg_fail(error, WG_INVALID, "%s is the founder, which keeps the authority", name);
    return WG_OK;
}

static wg_status_t invite(authority_t *self, const wg_invitation_spec_t *spec, wg_token_t *token,
                          wg_error_t *error)
{
    WG_TRY(check_name(self, spec->name, error));
    const invitation_t *earlier = read_invitation(self, issued_path(self->data, spec->name).text);
    if (earlier && !earlier->client != !spec->client)
        return wg_fail(error, WG_CONFLICT, "%s is already the name of a %s; revoke it first",
                       spec->name, earlier->client ? "client" : "node");
    token->authority = wg_certificate_digest(&self->own.authority_certificate);
    wg_entropy(token->secret, sizeof token->secret);
    WG_SET_TEXT(token->name, spec->name);
    if (spec->address)
        WG_SET_TEXT(token->address, spec->address);
    else if (read_small(self, wg_credentials_path(self->data, "address").text, NULL) == WG_OK)
        WG_SET_TEXT(token->address, wg_buffer_text(&self->scratch));

    invitation_t invitation = WIREGRAPH__V1__INVITATION__INIT;
    invitation.name = token->name;
    invitation.client = spec->client;
    invitation.made = time(NULL);
    invitation.expires = invitation.made + spec->expires_ns / WG_SECONDS(1);
    invitation.valid_seconds = spec->valid_ns / WG_SECONDS(1);
    drop_invitations(self, "");
    return write_invitation(self, invitation_path(self->data, WG_KEY(token->secret)).text,
                            &invitation, error);
}

wg_status_t wg_authority_invite(const char *data, const wg_invitation_spec_t *spec,
                                wg_buffer_t *text, bool *has_address, wg_error_t *error)
{
    authority_t self;
    wg_token_t token = {0};
    wg_status_t status = open_authority(&self, data, error);
    if (status == WG_OK)
        status = invite(&self, spec, &token, error);
    if (status == WG_OK)
        wg_token_format(&token, text);
    *has_address = token.address[0];
    return close_authority(&self, status);
}

/* Marks the token as used before anything is issued on it. */
static wg_status_t redeem(authority_t *self, const Wiregraph__V1__Application *application,
                          invitation_t **out, wg_error_t *error)
{
    wg_path_t path = invitation_path(self->data, wg_from_binary(application->secret));
    invitation_t *invitation = *out = read_invitation(self, path.text);
    wg_digest_t key = wg_sha256(wg_from_binary(application->public_key));
    int64_t now = time(NULL);
    if (!invitation)
        return wg_fail(error, WG_DENIED, "the token is unknown or was withdrawn; ask for another");
    if (invitation->used_by.len &&
        !wg_bytes_equal(wg_from_binary(invitation->used_by), WG_KEY(key)))
        return wg_fail(error, WG_DENIED, "the token has been used; ask for another");
    /* A clock that has gone back cannot tell how old the token is. */
    if (now >= invitation->expires || now < invitation->made - CLOCK_SLACK_SECONDS)
        return wg_fail(error, WG_DENIED, "the token has expired; ask for another");
    invitation->used_by = wg_binary(WG_KEY(key));
    wg_status_t status = write_invitation(self, path.text, invitation, error);
    invitation->used_by = (ProtobufCBinaryData){0};
    WG_TRY(status);
    return write_invitation(self, issued_path(self->data, invitation->name).text, invitation,
                            error);
}

static wg_status_t certify(authority_t *self, const char *renewing, wg_bytes_t request,
                           mbedtls_pk_context *key, wg_subject_t *subject, wg_error_t *error)
{
    const Wiregraph__V1__Application *application =
        wg_unpack(&wiregraph__v1__application__descriptor, request, &self->arena);
    if (!application)
        return wg_fail(error, WG_INVALID, "the application is malformed");
    WG_TRY(wg_key_parse_public(key, wg_from_binary(application->public_key), error));
    WG_TRY(read_serial(self, &subject->serial, error));
    subject->kind = WG_HOLDER_FOUNDER;
    subject->expires = WG_NO_EXPIRY;
    WG_SET_TEXT(subject->name, self->own.subject.name);
    if (!renewing || strcmp(renewing, subject->name) != 0) {
        invitation_t *invitation = NULL;
        if (!renewing)
            WG_TRY(redeem(self, application, &invitation, error));
        else if (!(invitation = read_invitation(self, issued_path(self->data, renewing).text)))
            return wg_fail(error, WG_DENIED, "%s has been revoked; ask for a new token", renewing);
        subject->kind = invitation->client ? WG_HOLDER_CLIENT : WG_HOLDER_NODE;
        WG_SET_TEXT(subject->name, invitation->name);
        if (time(NULL) >= PLAUSIBLE_SECONDS)
            subject->expires = time(NULL) + invitation->valid_seconds;
    }
    return write_serial(self->data, ++subject->serial, error);
}

wg_status_t wg_authority_certify(const char *data, const char *renewing, wg_bytes_t application,
                                 char name[WG_NAME_SIZE], wg_buffer_t *certification,
                                 wg_error_t *error)
{
    authority_t self;
    wg_subject_t subject = {0};
    mbedtls_pk_context key;
    mbedtls_pk_init(&key);
    wg_status_t status = open_authority(&self, data, error);
    if (status == WG_OK)
        status = certify(&self, renewing, application, &key, &subject, error);
    if (status == WG_OK) {
        self.scratch.size = 0;
        wg_certificate_issue(&subject, &key, &self.own.authority_certificate, &self.key,
                             &self.scratch);
        Wiregraph__V1__SignedRoll roll = *self.own.roll.signed_roll;
        if (subject.kind == WG_HOLDER_CLIENT)
            roll.keys = (ProtobufCBinaryData){0};
        pack_certification(&self.scratch, &self.own.authority, roll, certification);
        memcpy(name, subject.name, WG_NAME_SIZE);
    }
    mbedtls_pk_free(&key);
    return close_authority(&self, status);
}

static wg_status_t revoke_name(authority_t *self, const char *name, wg_error_t *error)
{
    WG_TRY(check_name(self, name, error));
    Wiregraph__V1__Revocation revocation = WIREGRAPH__V1__REVOCATION__INIT;
    revocation.name = (char *)name;
    WG_TRY(read_serial(self, &revocation.last_serial, error));
    wg_path_t issued = issued_path(self->data, name);
    size_t withdrawn = drop_invitations(self, name);
    if (!wg_path_exists(issued.text))
        return withdrawn ? WG_OK
                         : wg_fail(error, WG_NOT_FOUND, "%s has no certificate or token", name);

    Wiregraph__V1__Roll roll = *self->own.roll.roll;
    WG_VECTOR(Wiregraph__V1__Revocation *) revocations = {0};
    for (size_t i = 0; i < roll.n_revocations; i++) {
        if (strcmp(roll.revocations[i]->name, name) != 0)
            WG_PUSH(revocations, roll.revocations[i]);
    }
    WG_PUSH(revocations, &revocation);
    roll.revocations = revocations.items;
    roll.n_revocations = revocations.count;
    self->scratch.size = 0;
    Wiregraph__V1__SignedRoll signed_roll =
        sign_roll(&self->key, roll, self->own.roll.signed_roll->keys.data, &self->scratch);
    free(revocations.items);
    WG_TRY(wg_roll_store(self->data, &signed_roll, error));
    if (unlink(issued.text) != 0)
        return wg_fail(error, WG_IO, "cannot remove %s: %s", issued.text, strerror(errno));
    return WG_OK;
}

wg_status_t wg_authority_revoke(const char *data, const char *name, wg_error_t *error)
{
    authority_t self;
    wg_status_t status = open_authority(&self, data, error);
    if (status == WG_OK)
        status = revoke_name(&self, name, error);
    return close_authority(&self, status);
}
