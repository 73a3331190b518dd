#include "node/query/messages.h"

#include "core/schema/schema.h"
#include "node/format/escape.h"
#include "proto/references.h"
#include "wiregraph/v1/query.pb-c.h"

#define REQUEST (&wiregraph__v1__query_request__descriptor)
#define RESPONSE (&wiregraph__v1__query_response__descriptor)
#define ROUTE_REF (&wiregraph__v1__route_ref__descriptor)
#define ENVELOPE (&wiregraph__v1__closed_envelope__descriptor)
#define FIELDS (&wiregraph__v1__fields__descriptor)

typedef ProtobufCFieldDescriptor field_t;
typedef ProtobufCMessageDescriptor type_t;

static json_t *base64_json(wg_bytes_t bytes)
{
    wg_buffer_t text = {0};
    wg_base64_encode(bytes, &text);
    json_t *string = json_string_nocheck(wg_buffer_text(&text));
    wg_buffer_free(&text);
    return string;
}

void wg_json_set_base64(json_t *object, const char *key, wg_bytes_t bytes)
{
    json_object_set_new(object, key, base64_json(bytes));
}

bool wg_json_base64(const json_t *string, wg_buffer_t *out)
{
    return json_is_string(string) &&
           wg_base64_decode(wg_bytes(json_string_value(string), json_string_length(string)), out);
}

static size_t value_size(const field_t *field)
{
    switch (field->type) {
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_MESSAGE:
        return sizeof(void *);
    case PROTOBUF_C_TYPE_BYTES:
        return sizeof(ProtobufCBinaryData);
    case PROTOBUF_C_TYPE_BOOL:
    case PROTOBUF_C_TYPE_UINT32:
        return sizeof(uint32_t);
    default:
        return sizeof(uint64_t);
    }
}

static bool in_oneof(const field_t *field)
{
    return field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF;
}

static bool is_body(const type_t *type, const field_t *field)
{
    return (type == REQUEST || type == RESPONSE) && in_oneof(field);
}

static void read_fields(const ProtobufCMessage *message, json_t *object);

/* NULL leaves the member out. */
static json_t *read_message(const type_t *type, const void *message)
{
    if (!message)
        return type == FIELDS ? json_null() : NULL;
    if (type == FIELDS)
        return json_loads(((const Wiregraph__V1__Fields *)message)->json, JSON_ALLOW_NUL, NULL);
    if (type == ROUTE_REF) {
        wg_route_t route;
        bool valid = wg_route_from_ref(message, &route, NULL) == WG_OK;
        return json_string(valid ? wg_route_short(&route).text : "invalid");
    }
    if (type == ENVELOPE)
        return NULL; /* The rows say the same. */
    json_t *object = json_object();
    read_fields(message, object);
    return object;
}

static json_t *read_value(const field_t *field, const void *at)
{
    switch (field->type) {
    case PROTOBUF_C_TYPE_STRING:
        return wg_json_string(wg_text(*(char *const *)at));
    case PROTOBUF_C_TYPE_BYTES:
        return base64_json(wg_from_binary(*(const ProtobufCBinaryData *)at));
    case PROTOBUF_C_TYPE_MESSAGE:
        return read_message(field->descriptor, *(void *const *)at);
    case PROTOBUF_C_TYPE_BOOL:
        return json_boolean(*(const protobuf_c_boolean *)at);
    case PROTOBUF_C_TYPE_UINT32:
        return json_integer(*(const uint32_t *)at);
    default:
        return json_integer(*(const int64_t *)at);
    }
}

static void read_fields(const ProtobufCMessage *message, json_t *object)
{
    const type_t *type = message->descriptor;
    for (const field_t *field = type->fields; field < type->fields + type->n_fields; field++) {
        const void *at = (const char *)message + field->offset;
        const void *quantifier = (const char *)message + field->quantifier_offset;
        if (in_oneof(field) && *(const uint32_t *)quantifier != field->id)
            continue;
        if (is_body(type, field)) {
            wg_json_set_text(object, "query", field->name);
            read_fields(*(ProtobufCMessage *const *)at, object);
        } else if (field->label == PROTOBUF_C_LABEL_REPEATED) {
            json_t *list = json_array();
            for (size_t i = 0; i < *(const size_t *)quantifier; i++)
                json_array_append_new(
                    list, read_value(field, *(char *const *)at + i * value_size(field)));
            json_object_set_new(object, field->name, list);
        } else {
            json_t *value = read_value(field, at);
            if (value)
                json_object_set_new(object, field->name, value);
        }
    }
}

static json_t *unpack(const type_t *type, wg_bytes_t bytes)
{
    wg_arena_t arena = {0};
    const void *message = wg_unpack(type, bytes, &arena);
    json_t *object = read_message(type, message);
    wg_arena_clear(&arena);
    return object;
}

json_t *wg_request_unpack(wg_bytes_t bytes)
{
    return unpack(REQUEST, bytes);
}

json_t *wg_response_unpack(wg_bytes_t bytes)
{
    return unpack(RESPONSE, bytes);
}

static void *make_fields(const type_t *type, const json_t *object, wg_arena_t *arena);

static ProtobufCBinaryData make_binary(const json_t *value, wg_arena_t *arena)
{
    wg_buffer_t bytes = {0};
    wg_json_base64(value, &bytes);
    ProtobufCBinaryData binary = wg_binary_copy(wg_buffer_bytes(&bytes), arena);
    wg_buffer_free(&bytes);
    return binary;
}

static void *make_message(const type_t *type, const json_t *value, wg_arena_t *arena)
{
    void *message = NULL;
    wg_route_t route;
    if (type == FIELDS) {
        wg_buffer_t text = {0};
        wg_json_write(value, &text);
        message = wg_message_create(type, arena);
        ((Wiregraph__V1__Fields *)message)->json = wg_arena_copy(arena, text.data, text.size);
        wg_buffer_free(&text);
    } else if (type == ENVELOPE) {
        message = wg_unpack(type, wg_from_binary(make_binary(value, arena)), arena);
        arena->limit_bytes = 0;
    } else if (type != ROUTE_REF) {
        message = make_fields(type, value, arena);
    } else if (json_is_string(value) && !wg_route_parse(json_string_value(value), &route, NULL)) {
        message = wg_route_ref(&route, NULL, arena);
    }
    return message ? message : wg_message_create(type, arena);
}

static void make_value(const field_t *field, const json_t *value, void *at, wg_arena_t *arena)
{
    switch (field->type) {
    case PROTOBUF_C_TYPE_STRING:
        *(const char **)at = json_is_string(value) ? json_string_value(value) : "";
        break;
    case PROTOBUF_C_TYPE_BYTES:
        *(ProtobufCBinaryData *)at = make_binary(value, arena);
        break;
    case PROTOBUF_C_TYPE_MESSAGE:
        *(void **)at = make_message(field->descriptor, value, arena);
        break;
    case PROTOBUF_C_TYPE_BOOL:
        *(protobuf_c_boolean *)at = json_is_true(value);
        break;
    case PROTOBUF_C_TYPE_UINT32:
        *(uint32_t *)at = (uint32_t)WG_MIN(json_integer_value(value), UINT32_MAX);
        break;
    default:
        *(int64_t *)at = json_integer_value(value);
    }
}

/* Borrows the object's strings. */
static void *make_fields(const type_t *type, const json_t *object, wg_arena_t *arena)
{
    char *message = wg_message_create(type, arena);
    for (const field_t *field = type->fields; field < type->fields + type->n_fields; field++) {
        const json_t *value = json_object_get(object, field->name);
        void *at = message + field->offset, *quantifier = message + field->quantifier_offset;
        if (is_body(type, field))
            value = strcmp(wg_json_text_of(object, "query"), field->name) == 0 ? object : NULL;
        if (!value || json_is_null(value))
            continue;
        if (in_oneof(field))
            *(uint32_t *)quantifier = field->id;
        if (field->label != PROTOBUF_C_LABEL_REPEATED) {
            make_value(field, value, at, arena);
            continue;
        }
        size_t count = *(size_t *)quantifier = json_array_size(value);
        char *items = *(char **)at = wg_arena_alloc(arena, count * value_size(field));
        for (size_t i = 0; i < count; i++)
            make_value(field, json_array_get(value, i), items + i * value_size(field), arena);
    }
    return message;
}

static void pack(const type_t *type, const json_t *object, wg_buffer_t *out)
{
    wg_arena_t arena = {0};
    wg_pack(make_fields(type, object, &arena), out);
    wg_arena_clear(&arena);
}

void wg_request_pack(const json_t *request, wg_buffer_t *out)
{
    pack(REQUEST, request, out);
}

void wg_response_pack(const json_t *response, wg_buffer_t *out)
{
    pack(RESPONSE, response, out);
}

wg_status_t wg_request_set(json_t *request, const char *key, const char *text, wg_error_t *error)
{
    const char *query = wg_json_text_of(request, "query");
    const field_t *body = protobuf_c_message_descriptor_get_field_by_name(REQUEST, query);
    const field_t *field = protobuf_c_message_descriptor_get_field_by_name(REQUEST, key);
    if (!field && body && is_body(REQUEST, body))
        field = protobuf_c_message_descriptor_get_field_by_name(body->descriptor, key);
    if (!field || field->type == PROTOBUF_C_TYPE_MESSAGE || field->type == PROTOBUF_C_TYPE_BYTES)
        return wg_fail(error, WG_INVALID, "query %s has no parameter '%.40s'", query, key);
    if (field->type == PROTOBUF_C_TYPE_STRING) {
        wg_json_set_text(request, key, text);
        return WG_OK;
    }
    wg_value_t value;
    wg_type_t type = field->type == PROTOBUF_C_TYPE_SINT64 ? WG_TYPE_I64 : WG_TYPE_U32;
    if (wg_value_parse(type, wg_text(text), &value, error) != WG_OK)
        return wg_error_wrap(error, WG_INVALID, "%s", key);
    json_object_set_new(request, key, json_integer(value.i));
    return WG_OK;
}
