/* The calls of ephemeral.proto. */
#include "connection.h"
#include "wiregraph/v1/ephemeral.pb-c.h"

static wg_status_t call(wg_connection_t *connection, const wg_route_t *route,
                        Wiregraph__V1__Ephemeral request, wg_error_t *error)
{
    WG_TRY(wg_route_check(route, error));
    wg_route_text_t name = wg_route_text(route);
    request.route = name.text;
    wg_buffer_t body = {0};
    wg_pack(&request, &body);
    wg_status_t status =
        wg_client_call(&connection->client, "ephemeral", wg_buffer_bytes(&body), 0, NULL, error);
    wg_buffer_free(&body);
    return status;
}

/* The request names no numbers, so each field has that of its place. */
static wg_status_t list_fields(const wg_ephemeral_spec_t *spec, wg_buffer_t *out, wg_error_t *error)
{
    wg_schema_t *schema;
    WG_TRY(wg_port_schema(&spec->route, spec->fields, spec->field_count, &schema, error));
    bool in_order = true;
    for (size_t i = 0; schema && i < schema->count; i++) {
        const wg_field_t *field = &schema->fields[i];
        wg_buffer_printf(out, "%s%s:%s", i ? "," : "", field->name, wg_type_name(field->type));
        in_order &= field->number == i + 1;
    }
    wg_schema_release(schema);
    return in_order ? WG_OK
                    : wg_fail(error, WG_INVALID,
                              "the fields of an ephemeral stream are numbered in order, from 1");
}

wg_status_t wg_ephemeral_create(wg_connection_t *connection, const wg_ephemeral_spec_t *spec,
                                wg_ephemeral_t *out, wg_error_t *error)
{
    Wiregraph__V1__Ephemeral request = WIREGRAPH__V1__EPHEMERAL__INIT;
    request.ttl_ns = (uint64_t)(spec->ttl_ns ? spec->ttl_ns : WG_SECONDS(60));
    request.entropy = spec->entropy;
    request.correlation_id = wg_binary(spec->correlation_id);
    request.seed = spec->seed;
    if (spec->seeded)
        request.has_seed_case = WIREGRAPH__V1__EPHEMERAL__HAS_SEED_SEED;
    wg_buffer_t fields = {0};
    wg_status_t status = list_fields(spec, &fields, error);
    request.fields = (char *)wg_buffer_text(&fields);
    if (status == WG_OK)
        status = call(connection, &spec->route, request, error);
    if (status == WG_OK)
        out->route = spec->route;
    wg_buffer_free(&fields);
    return status;
}

wg_status_t wg_ephemeral_promote(wg_connection_t *connection, const wg_ephemeral_t *stream,
                                 const wg_route_t *route, wg_error_t *error)
{
    WG_TRY(wg_route_check(route, error));
    Wiregraph__V1__Ephemeral request = WIREGRAPH__V1__EPHEMERAL__INIT;
    wg_route_text_t name = wg_route_text(route);
    request.action = WIREGRAPH__V1__EPHEMERAL__ACTION__ACTION_PROMOTE;
    request.promoted = name.text;
    return call(connection, &stream->route, request, error);
}

wg_status_t wg_ephemeral_end(wg_connection_t *connection, const wg_ephemeral_t *stream,
                             wg_error_t *error)
{
    Wiregraph__V1__Ephemeral request = WIREGRAPH__V1__EPHEMERAL__INIT;
    request.action = WIREGRAPH__V1__EPHEMERAL__ACTION__ACTION_END;
    return call(connection, &stream->route, request, error);
}
