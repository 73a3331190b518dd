#include "node/format/json.h"
#include "node/host/security/credentials.h"
#include "node/host/table.h"

static json_t *describe(const wg_credentials_t *credentials)
{
    static const char *const KINDS[] = {"client", "node", "founder", "authority"};
    const wg_subject_t *subject = &credentials->subject;
    const Wiregraph__V1__Roll *roll = credentials->roll.roll;
    json_t *row = json_object(), *revoked = json_array();
    wg_subject_t authority = {0};
    wg_certificate_subject(&credentials->authority_certificate, &authority);
    wg_json_set_text(row, "name", subject->name);
    wg_json_set_text(row, "kind", KINDS[subject->kind]);
    wg_json_set_count(row, "serial", subject->serial);
    if (subject->expires < INT64_MAX / WG_SECONDS(1))
        wg_json_set_utc(row, "expires", WG_SECONDS(subject->expires));
    wg_json_set_text(row, "authority", authority.name);
    wg_json_set_text(row, "founder", roll->authority_node);
    wg_json_set_count(row, "roll", roll->version);
    for (size_t i = 0; i < roll->n_revocations; i++)
        json_array_append_new(revoked, wg_json_string(wg_text(roll->revocations[i]->name)));
    json_object_set_new(row, "revoked", revoked);
    return row;
}

static wg_status_t run(const wg_arguments_t *arguments, wg_error_t *error)
{
    static const wg_column_t COLUMNS[] = {{"name"},    {"kind"},      {"serial"},
                                          {"expires"}, {"authority"}, {"founder"},
                                          {"roll"},    {"revoked"},   {0}};
    wg_credentials_t credentials;
    wg_status_t status = wg_credentials_load(arguments->data, &credentials, error);
    if (status == WG_OK) {
        json_t *rows = json_array();
        json_array_append_new(rows, describe(&credentials));
        wg_table_print(arguments, COLUMNS, rows);
        json_decref(rows);
    }
    wg_credentials_clear(&credentials);
    return status;
}

const wg_command_t wg_credentials_command = {
    .name = "credentials",
    .summary = "Show this host's certificate, and whom it knows to be revoked",
    .example = "wiregraph credentials --json",
    .reports = true,
    .run = run,
};
