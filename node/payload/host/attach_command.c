#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#include "core/expression/expression.h"
#include "core/model/columns.h"
#include "node/host/client.h"
#include "node/host/load.h"
#include "node/payload/source.h"

#define FIND_NS WG_SECONDS(30)

typedef struct {
    wg_client_t client;
    const char *file;
    wg_route_t route;
    wg_publication_t *publication;
    wg_supplier_t *source; /* NULL unless it serves the file itself. */
    wg_buffer_t payload, extra;
} attach_t;

static wg_status_t encode_header(const wg_arguments_t *arguments, const wg_schema_t *schema,
                                 wg_buffer_t *out, wg_error_t *error)
{
    wg_value_t values[WG_FIELDS_MAX] = {0};
    const char *operand;
    for (size_t i = 2; (operand = wg_operand(arguments, i)); i++) {
        const char *equals = strchr(operand, '=');
        if (!equals)
            return wg_fail(error, WG_INVALID, "'%s' is not FIELD=VALUE", operand);
        char name[WG_NAME_SIZE];
        size_t index;
        snprintf(name, sizeof name, "%.*s", (int)(equals - operand), operand);
        WG_TRY(wg_field_require(schema, name, &index, error));
        if (wg_value_parse(schema->fields[index].type, wg_text(equals + 1), &values[index], error))
            return wg_error_wrap(error, WG_INVALID, "field %s", name);
    }
    if (schema)
        wg_schema_encode(schema, values, out);
    return WG_OK;
}

static bool load(void *context, uint64_t key, wg_bytes_t *payload)
{
    (void)key;
    attach_t *self = context;
    self->payload.size = 0;
    bool loaded = wg_file_load(self->file, WG_PAYLOAD_MAX_BYTES, &self->payload, NULL) == WG_OK;
    *payload = wg_buffer_bytes(&self->payload);
    wg_warn("%s %s", loaded ? "served" : "cannot read", self->file);
    return loaded;
}

static wg_status_t serve(attach_t *self, wg_error_t *error)
{
    struct stat file;
    if (stat(self->file, &file) != 0)
        return wg_fail(error, WG_INVALID, "cannot open %s: %s", self->file, strerror(errno));
    wg_supplier_spec_t spec = {self->route, load, self};
    wg_entropy(spec.secret, sizeof spec.secret);
    self->source = wg_supplier_create(&self->client.poller.loop, self->client.channel, &spec);
    wg_supplier_refer(self->source, 0, (uint64_t)file.st_size, &self->extra);
    return WG_OK;
}

/* Turns the header in `payload` into the record that payload.proto describes. */
static wg_status_t add_payload(attach_t *self, bool typed, wg_error_t *error)
{
    wg_buffer_t header = self->payload;
    self->payload = (wg_buffer_t){0};
    if (typed)
        wg_payload_frame(wg_buffer_bytes(&header), &self->payload);
    wg_buffer_free(&header);
    WG_TRY(wg_file_load(self->file, WG_PAYLOAD_MAX_BYTES, &self->payload, error));
    return self->payload.size <= WG_RECORD_MAX_BYTES
               ? WG_OK
               : wg_fail(error, WG_INVALID, "the header is too large");
}

static wg_status_t publish(attach_t *self, wg_error_t *error)
{
    const wg_write_state_t *state = wg_publication_state(self->publication);
    int64_t deadline_ns = wg_monotonic_ns() + FIND_NS;
    while (!state->descriptor && !state->failed && wg_monotonic_ns() < deadline_ns)
        WG_TRY(wg_client_step(&self->client, deadline_ns, error));
    if (!state->failed && (!state->descriptor || !state->descriptor->schema.lazy))
        return wg_fail(error, WG_INVALID, "no node has %s as a route with 'lazy: true'",
                       wg_route_short(&self->route).text);
    if (!state->failed) {
        const wg_schema_t *schema = state->descriptor->schema.type;
        WG_TRY(encode_header(self->client.arguments, schema, &self->payload, error));
        WG_TRY(wg_flag(self->client.arguments, "serve") ? serve(self, error)
                                                        : add_payload(self, schema, error));
        wg_record_t record = wg_record(wg_buffer_bytes(&self->payload));
        record.extra = wg_buffer_bytes(&self->extra);
        wg_publication_write(self->publication, wg_batch_of(&record));
    }
    while (!state->failed && state->settled < state->written)
        WG_TRY(wg_client_step(&self->client, WG_NEVER, error));
    return state->failed ? wg_fail(error, state->error.status, "%s", state->error.message) : WG_OK;
}

static wg_status_t run(const wg_arguments_t *arguments, wg_error_t *error)
{
    attach_t self = {.file = wg_operand(arguments, 1)};
    WG_TRY(wg_route_parse(wg_operand(arguments, 0), &self.route, error));
    WG_TRY(wg_client_open(&self.client, arguments, error));
    self.publication = wg_publication_open(
        self.client.channel, &(wg_write_spec_t){.route = self.route, .producer = "attach"});
    wg_status_t status = publish(&self, error);
    if (status == WG_OK && self.source)
        wg_client_catch_signals(&self.client);
    while (status == WG_OK && self.source && !self.client.interrupted)
        status = wg_client_step(&self.client, WG_NEVER, error);
    wg_supplier_destroy(self.source);
    wg_publication_close(self.publication);
    wg_client_close(&self.client);
    wg_buffer_free(&self.payload);
    wg_buffer_free(&self.extra);
    return status;
}

const wg_command_t wg_attach_command = {
    .name = "attach",
    .summary = "Publish a file as the lazy payload of one record",
    .operands = "ROUTE FILE [FIELD=VALUE]...",
    .min_operands = 2,
    .max_operands = WG_ANY_NUMBER,
    .details = "The fields make the record's header, which is all that subscribers get until they\n"
               "open the payload. The route must be declared with 'lazy: true'.",
    .example = "wiregraph attach read.bulk.lidar.left.frame scan.pcd bearing=12 confidence=0.9",
    .options =
        (const wg_option_t[]){{"serve", NULL, "Stay running, and read FILE only when it is opened"},
                              {0}},
    .client = true,
    .run = run,
};
