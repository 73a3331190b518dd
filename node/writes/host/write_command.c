#include <inttypes.h>
#include <stdio.h>

#include "core/model/columns.h"
#include "core/model/extra.h"
#include "node/format/escape.h"
#include "node/format/json.h"
#include "node/host/client.h"
#include "node/host/table.h"
#include "node/writes/ack.h"
#include "node/writes/clocks.h"
#include "proto/guard_codec.h"

/* Beyond a command's own life, for its last ack to come back. */
#define GRACE_NS WG_SECONDS(10)
/* For a command that never expires. */
#define PATIENCE_NS WG_SECONDS(60)
#define WARN_AFTER_NS WG_SECONDS(2)

typedef struct {
    const wg_arguments_t *arguments;
    wg_client_t client;
    wg_route_t route;
    char key[129];
    int64_t given_ns; /* When the command was given; the next three count from then. */
    int64_t timeout_ns, life_ns, delay_ns;
    wg_publication_t *request;
    wg_subscription_t *acks;
    wg_buffer_t payload, extra, detail;
    wg_outcome_t outcome;
    uint64_t version;
} job_t;

static void ignore(void *context)
{
    (void)context;
}

static wg_status_t read_assignment(const wg_schema_t *schema, const char *text, wg_value_t *values,
                                   bool *given, wg_error_t *error)
{
    const char *equals = strchr(text, '=');
    if (!equals)
        return wg_fail(error, WG_INVALID, "'%.60s' is not FIELD=VALUE", text);
    char name[WG_NAME_SIZE + 1];
    wg_text_copy(name, WG_MIN(sizeof name, (size_t)(equals - text) + 1), text);
    int index = wg_schema_find(schema, name);
    if (index < 0) {
        wg_suggestion_t suggestion = {.typed = name};
        for (size_t i = 0; i < schema->count; i++)
            wg_suggestion_offer(&suggestion, schema->fields[i].name);
        return wg_fail(error, WG_INVALID, "%s has no field '%s'; did you mean '%s'?", schema->name,
                       name, suggestion.nearest ? suggestion.nearest : schema->fields[0].name);
    }
    if (given[index])
        return wg_fail(error, WG_INVALID, "'%s' is given twice", name);
    given[index] = true;
    wg_status_t status =
        wg_value_parse(schema->fields[index].type, wg_text(equals + 1), &values[index], error);
    return status == WG_OK ? WG_OK : wg_error_wrap(error, status, "%s", name);
}

static wg_status_t make_payload(job_t *job, const wg_descriptor_t *descriptor, wg_error_t *error)
{
    const wg_schema_t *schema = descriptor->schema.type;
    if (!schema)
        return wg_fail(error, WG_INVALID, "%s has no fields; use `wiregraph pub`",
                       wg_route_short(&job->route).text);
    wg_value_t values[WG_FIELDS_MAX] = {0};
    bool given[WG_FIELDS_MAX] = {0};
    for (size_t i = 1; wg_operand(job->arguments, i); i++)
        WG_TRY(read_assignment(schema, wg_operand(job->arguments, i), values, given, error));
    /* A device would be set to zero where a field is left out; a lifecycle has defaults. */
    for (size_t i = 0;
         i < schema->count && descriptor->identity.producer_kind != WG_PRODUCER_LIFECYCLE_SERVICE;
         i++) {
        if (!given[i])
            return wg_fail(error, WG_INVALID, "%s needs a value too; add %s=VALUE",
                           schema->fields[i].name, schema->fields[i].name);
    }
    wg_schema_encode(schema, values, &job->payload);
    return WG_OK;
}

/* The times are on the node's clock, so they hold however late the request reaches it. */
static wg_status_t make_extra(job_t *job, wg_error_t *error)
{
    wg_buffer_t reply = {0};
    wg_instant_t now;
    int64_t least_age_ns = wg_monotonic_ns() - job->given_ns;
    wg_status_t status =
        wg_client_call(&job->client, WG_CLOCK_SERVICE, (wg_bytes_t){0}, 0, &reply, error);
    if (status == WG_OK && !wg_clock_reading_decode(wg_buffer_bytes(&reply), &now.clock, &now.ns))
        status = wg_fail(error, WG_UNSUPPORTED, "the node does not tell its time");
    wg_buffer_free(&reply);
    WG_TRY(status);
    int64_t most_age_ns = wg_monotonic_ns() - job->given_ns;
    wg_schedule_t schedule = wg_schedule_none();
    if (job->delay_ns)
        schedule.not_before =
            (wg_instant_t){now.clock, WG_MAX(now.ns - least_age_ns + job->delay_ns, 0)};
    if (job->life_ns)
        schedule.expires =
            (wg_instant_t){now.clock, WG_MAX(now.ns - most_age_ns + job->life_ns, 0)};
    wg_schedule_put(&schedule, &job->extra);
    wg_pb_bytes(&job->extra, WG_EXTRA_IDEMPOTENCY_KEY, wg_text(job->key));
    uint64_t version = 0;
    WG_TRY(wg_option_number(job->arguments, "if-version", &version, error));
    if (wg_option(job->arguments, "if-version"))
        wg_extra_put_number(&job->extra, WG_EXTRA_EXPECTED_VERSION, version);
    return WG_OK;
}

/* Steps until `done`; WG_TIMEOUT once the command is that old. */
static wg_status_t await(job_t *job, bool (*done)(job_t *job), int64_t patience_ns,
                         wg_error_t *error)
{
    int64_t deadline_ns = job->given_ns + patience_ns;
    for (;;) {
        if (job->request && wg_publication_state(job->request)->failed)
            return (*error = wg_publication_state(job->request)->error).status;
        if (job->acks && wg_subscription_state(job->acks)->finished)
            return (*error = wg_subscription_state(job->acks)->error).status;
        if (done(job))
            return WG_OK;
        if (wg_monotonic_ns() >= deadline_ns)
            return WG_TIMEOUT;
        WG_TRY(wg_client_step(&job->client, deadline_ns, error));
    }
}

static bool is_open(job_t *job)
{
    return wg_publication_state(job->request)->descriptor &&
           (!job->acks || wg_subscription_state(job->acks)->descriptor);
}

static bool is_settled(job_t *job)
{
    return wg_publication_state(job->request)->settled > 0;
}

static bool has_expired(const job_t *job)
{
    return job->life_ns && wg_monotonic_ns() - job->given_ns >= job->life_ns;
}

/* WG_GONE if the command expires first. */
static wg_status_t await_open(job_t *job, wg_error_t *error)
{
    wg_route_text_t name = wg_route_short(&job->route);
    int64_t patience_ns = job->life_ns ? job->life_ns : PATIENCE_NS;
    if (job->timeout_ns)
        patience_ns = job->life_ns ? WG_MIN(job->life_ns, job->timeout_ns) : job->timeout_ns;
    wg_status_t status = await(job, is_open, WG_MIN(patience_ns, WARN_AFTER_NS), error);
    if (status == WG_TIMEOUT && patience_ns > WARN_AFTER_NS) {
        wg_warn("waiting for the node of %s", name.text);
        status = await(job, is_open, patience_ns, error);
    }
    if (status != WG_TIMEOUT)
        return status;
    return has_expired(job)
               ? wg_fail(error, WG_GONE, "its node could not be reached in time")
               : wg_fail(error, status, "the node of %s cannot be reached; nothing was sent",
                         name.text);
}

static void note_ack(job_t *job, const wg_batch_t *batch)
{
    wg_records_t records;
    wg_records_open(&records, batch);
    wg_write_ack_t ack;
    for (wg_record_t record; wg_records_next(&records, &record);) {
        if (job->outcome > WG_OUTCOME_ACCEPTED || !wg_write_ack_decode(record.payload, &ack) ||
            !wg_bytes_equal(ack.key, wg_text(job->key)))
            continue;
        job->outcome = ack.outcome;
        job->version = ack.version;
        job->detail.size = 0;
        wg_buffer_append(&job->detail, ack.detail.data, ack.detail.size);
    }
}

static bool is_answered(job_t *job)
{
    for (wg_batch_t *batch; (batch = wg_subscription_next(job->acks)); wg_batch_release(batch))
        note_ack(job, batch);
    return job->outcome > (wg_flag(job->arguments, "wait") ? WG_OUTCOME_ACCEPTED : 0);
}

static wg_status_t conclude(job_t *job, wg_error_t *error)
{
    static const wg_column_t COLUMNS[] = {{"route"}, {"status"}, {"version"}, {"detail"}, {0}};
    const char *status = wg_outcome_names[job->outcome];
    json_t *rows =
        json_pack("[{ss ss sI so}]", "route", wg_route_short(&job->route).text, "status", status,
                  "version", (json_int_t)job->version, "key", wg_json_string(wg_text(job->key)));
    if (job->detail.size)
        json_object_set_new(json_array_get(rows, 0), "detail",
                            wg_json_string(wg_buffer_bytes(&job->detail)));
    bool good = job->outcome <= WG_OUTCOME_SENT;
    if (good || wg_flag(job->arguments, "json"))
        wg_table_print(job->arguments, COLUMNS, rows);
    json_decref(rows);
    static const char *const MEANINGS[] = {
        [WG_OUTCOME_SUPERSEDED] = "was superseded by a later write",
        [WG_OUTCOME_EXPIRED] = "expired, and was not applied",
        [WG_OUTCOME_UNCONFIRMED] = "is unconfirmed; the device may have applied it",
        [WG_OUTCOME_CONFLICT] = "is in conflict with another write",
        [WG_OUTCOME_REJECTED] = "was rejected",
    };
    return good ? WG_OK
                : wg_fail(error, WG_CONFLICT, "the command %s%s%s", MEANINGS[job->outcome],
                          job->detail.size ? ": " : "", wg_buffer_text(&job->detail));
}

/* Subscribes to the route's acks; a route without a binding has none. */
static wg_status_t open_acks(job_t *job, wg_producer_kind_t kind, wg_error_t *error)
{
    if (kind == WG_PRODUCER_RECONCILER || kind == WG_PRODUCER_LIFECYCLE_SERVICE) {
        wg_read_spec_t spec = {
            .route = wg_route_with(job->route, WG_VARIANT_ACK), .name = "write", .changed = ignore};
        job->acks = wg_subscription_open(job->client.channel, &spec);
        return await_open(job, error);
    }
    if (wg_flag(job->arguments, "wait") || wg_option(job->arguments, "if-version"))
        return wg_fail(error, WG_INVALID,
                       "%s has no shadow, so --wait and --if-version mean nothing there",
                       wg_route_short(&job->route).text);
    return WG_OK;
}

/* All that comes before sending. WG_GONE if the command expires meanwhile. */
static wg_status_t prepare(job_t *job, wg_error_t *error)
{
    wg_descriptor_t *proposal =
        wg_descriptor_create(&job->route, ""); /* So that an unknown route fails. */
    job->request = wg_publication_open(job->client.channel, &(wg_write_spec_t){.route = job->route,
                                                                               .declare = proposal,
                                                                               .producer = "write",
                                                                               .changed = ignore});
    wg_descriptor_release(proposal);
    WG_TRY(await_open(job, error));
    const wg_descriptor_t *descriptor = wg_publication_state(job->request)->descriptor;
    job->route = descriptor->identity.route; /* An alias has no acks. */
    if (descriptor->time.ttl_ns && (!job->life_ns || job->life_ns > descriptor->time.ttl_ns))
        job->life_ns = descriptor->time.ttl_ns;
    WG_TRY(make_payload(job, descriptor, error));
    WG_TRY(open_acks(job, descriptor->identity.producer_kind, error));
    WG_TRY(make_extra(job, error));
    return has_expired(job) ? wg_fail(error, WG_GONE, "its node could not be reached in time")
                            : WG_OK;
}

static wg_status_t perform(job_t *job, wg_error_t *error)
{
    wg_status_t status = prepare(job, error);
    if (status == WG_GONE && has_expired(job)) {
        job->outcome = WG_OUTCOME_EXPIRED;
        wg_buffer_printf(&job->detail, "%s", error->message);
        return conclude(job, error);
    }
    WG_TRY(status);

    wg_record_t record = wg_record(wg_buffer_bytes(&job->payload));
    record.extra = wg_buffer_bytes(&job->extra);
    record.taints = job->delay_ns ? WG_SCHED_GATED : 0;
    wg_publication_write(job->request, wg_batch_of(&record));
    int64_t patience_ns = job->timeout_ns ? job->timeout_ns
                          : job->life_ns  ? job->life_ns + GRACE_NS
                                          : PATIENCE_NS;
    status = await(job, job->acks ? is_answered : is_settled, patience_ns, error);
    if (status == WG_TIMEOUT)
        return wg_fail(error, status,
                       "no answer within %s; the command may have been applied, and --key %s "
                       "repeats it safely",
                       wg_duration_text(patience_ns).text, job->key);
    WG_TRY(status);
    return job->acks ? conclude(job, error) : WG_OK;
}

static wg_status_t read_arguments(job_t *job, wg_error_t *error)
{
    const wg_arguments_t *arguments = job->arguments;
    WG_TRY(wg_route_parse(wg_operand(arguments, 0), &job->route, error));
    if (job->route.plane != WG_PLANE_WRITE || job->route.variant != WG_VARIANT_REQUEST)
        return wg_fail(
            error, WG_INVALID,
            "%s cannot be written to; name a write route, such as write.logical.engine.fan.speed",
            wg_route_short(&job->route).text);
    WG_TRY(wg_option_duration(arguments, "expires", &job->life_ns, error));
    WG_TRY(wg_option_duration(arguments, "after", &job->delay_ns, error));
    WG_TRY(wg_option_duration(arguments, "timeout", &job->timeout_ns, error));
    if (wg_option(arguments, "expires") && job->life_ns <= job->delay_ns)
        return wg_fail(error, WG_INVALID, "--expires must be longer than %s",
                       job->delay_ns ? "--after" : "zero");
    if (WG_MAX(WG_MAX(job->life_ns, job->delay_ns), job->timeout_ns) > WG_SECONDS(366 * 86400))
        return wg_fail(error, WG_INVALID, "a duration here is at most a year");
    const char *key = wg_option(arguments, "key");
    if (key && (!*key || strlen(key) >= sizeof job->key || !wg_utf8_valid(wg_text(key))))
        return wg_fail(error, WG_INVALID, "--key takes 1 to %zu bytes of text",
                       sizeof job->key - 1);
    uint64_t random;
    wg_entropy(&random, sizeof random);
    snprintf(job->key, sizeof job->key, "%016" PRIx64, random);
    if (key)
        WG_SET_TEXT(job->key, key);
    return WG_OK;
}

static wg_status_t run(const wg_arguments_t *arguments, wg_error_t *error)
{
    job_t job = {.arguments = arguments, .given_ns = wg_monotonic_ns()};
    WG_TRY(read_arguments(&job, error));
    WG_TRY(wg_client_open(&job.client, arguments, error));
    wg_status_t status = perform(&job, error);
    wg_subscription_close(job.acks);
    wg_publication_close(job.request);
    wg_client_close(&job.client);
    wg_buffer_free(&job.payload);
    wg_buffer_free(&job.extra);
    wg_buffer_free(&job.detail);
    return status;
}

static const wg_option_t OPTIONS[] = {
    {"wait", NULL, "Wait until the device has confirmed it"},
    {"expires", "DURATION", "Never apply it later than this; at most the route's own time"},
    {"if-version", "N", "Refuse it if the shadow is at another version"},
    {"key", "TEXT", "Apply it once, however often it is sent with this key"},
    {"after", "DURATION", "Hold it for this long, on a route that feeds a schedule"},
    {"timeout", "DURATION", "How long to wait for an answer (until it expires)"},
    {0}};

const wg_command_t wg_write_command = {
    .name = "write",
    .summary = "Send a command to a device",
    .operands = "ROUTE FIELD=VALUE...",
    .min_operands = 2,
    .max_operands = WG_FIELDS_MAX + 1,
    .details = "Exits with 0 once the device's node has stored the command or, with --wait, once\n"
               "the device has confirmed it.",
    .example = "wiregraph write write.logical.engine.fan.speed percent=60 --wait",
    .options = OPTIONS,
    .client = true,
    .reports = true,
    .run = run,
};
