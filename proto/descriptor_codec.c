#include "proto/descriptor_codec.h"

#include "core/base/text.h"
#include "core/base/varint.h"

typedef enum {
    IDENTITY = 1,
    SCHEMA,
    TIME,
    ORDERING,
    FLOW,
    RETENTION,
    SECURITY,
    VISIBILITY,
    ENVIRONMENT,
    DEBUG
} block_t;
typedef enum { NUMBER, TEXT, NAME, NAMES, ROUTE, ROUTES, TYPE } kind_t;

/* One field of descriptor.proto, and the member that holds it. */
typedef struct {
    block_t block;
    uint32_t number;
    kind_t kind;
    const char *name;
    size_t offset, size;
    uint64_t min, max;   /* Of a number. */
    size_t count_offset; /* Of a list. */
} setting_t;

#define MEMBER(member)                                                                             \
#member, offsetof(wg_descriptor_t, member), sizeof(((wg_descriptor_t *)0)->member)
#define FLAG(member) NUMBER, MEMBER(member), 0, 1
#define DURATION(member) NUMBER, MEMBER(member), 0, INT64_MAX
#define LIST(kind, member, count) kind, MEMBER(member), 0, 0, offsetof(wg_descriptor_t, count)

static const setting_t SETTINGS[] = {
    {IDENTITY, 1, ROUTE, MEMBER(identity.route)},
    {IDENTITY, 2, NAME, MEMBER(identity.node)},
    {IDENTITY, 3, TEXT, MEMBER(identity.producer)},
    {IDENTITY, 4, NUMBER, MEMBER(identity.producer_kind), 1, WG_PRODUCER_LIFECYCLE_SERVICE},
    {IDENTITY, 5, LIST(ROUTES, identity.aliases, identity.alias_count)},
    {IDENTITY, 6, TEXT, MEMBER(identity.description)},
    {SCHEMA, 1, TYPE, "schema.type"},
    {SCHEMA, 2, FLAG(schema.lazy)},
    {TIME, 1, NAME, MEMBER(time.field)},
    {TIME, 2, DURATION(time.unit_ns)},
    {TIME, 3, TEXT, MEMBER(time.clock)},
    {TIME, 4, FLAG(time.processing_time)},
    {TIME, 5, FLAG(time.control_epochs)},
    {TIME, 6, DURATION(time.lateness_ns)},
    {TIME, 7, DURATION(time.ttl_ns)},
    {TIME, 8, NUMBER, MEMBER(time.taints), 0, UINT64_MAX},
    {ORDERING, 1, NAME, MEMBER(ordering.key_field)},
    {ORDERING, 2, NUMBER, MEMBER(ordering.partitions), 0, UINT32_MAX},
    {ORDERING, 3, NUMBER, MEMBER(ordering.resequence_window), 0, UINT32_MAX},
    {FLOW, 1, NUMBER, MEMBER(flow.lane), 1, WG_LANE_DEBUG},
    {FLOW, 2, DURATION(flow.stall_ns)},
    {FLOW, 3, NUMBER, MEMBER(flow.overflow), 1, WG_OVERFLOW_REJECT_WRITE},
    {FLOW, 4, TEXT, MEMBER(flow.mailbox)},
    {FLOW, 5, FLAG(flow.fire_and_forget)},
    {RETENTION, 1, FLAG(retention.retained)},
    {RETENTION, 2, NUMBER, MEMBER(retention.max_bytes), 1, UINT64_MAX},
    {RETENTION, 3, DURATION(retention.max_age_ns)},
    {RETENTION, 4, LIST(NAMES, retention.copies, retention.copy_count)},
    {RETENTION, 5, NUMBER, MEMBER(retention.acks), 1, WG_COPIES_MAX + 1},
    {RETENTION, 6, DURATION(retention.payload_lease_ns)},
    {SECURITY, 1, LIST(NAMES, security.read.names, security.read.count)},
    {SECURITY, 2, LIST(NAMES, security.write.names, security.write.count)},
    {SECURITY, 3, LIST(NAMES, security.open.names, security.open.count)},
    {SECURITY, 4, LIST(NAMES, security.redact.names, security.redact.count)},
    {SECURITY, 5, TEXT, MEMBER(security.label)},
    {VISIBILITY, 1, NUMBER, MEMBER(visibility.level), 1, WG_EXPORT_THIRD_PARTY},
    {VISIBILITY, 2, FLAG(visibility.query)},
    {VISIBILITY, 3, FLAG(visibility.debug)},
    {ENVIRONMENT, 1, TEXT, MEMBER(environment.transport)},
    {ENVIRONMENT, 2, TEXT, MEMBER(environment.device_class)},
    {ENVIRONMENT, 3, TEXT, MEMBER(environment.resource_class)},
    {ENVIRONMENT, 4, TEXT, MEMBER(environment.ephemeral_scope)},
    {DEBUG, 1, FLAG(debug.audit)},
    {DEBUG, 2, FLAG(debug.trace)},
    {DEBUG, 3, FLAG(debug.metrics)},
    {DEBUG, 4, FLAG(debug.peek)},
    {DEBUG, 5, FLAG(debug.explain)},
};

static void *member_at(const wg_descriptor_t *descriptor, size_t offset)
{
    return (char *)descriptor + offset;
}

static uint64_t load_number(const wg_descriptor_t *descriptor, const setting_t *setting)
{
    const void *member = member_at(descriptor, setting->offset);
    if (setting->size == sizeof(bool))
        return *(const bool *)member;
    return setting->size == 4 ? *(const uint32_t *)member : *(const uint64_t *)member;
}

static void store_number(wg_descriptor_t *descriptor, const setting_t *setting, uint64_t value)
{
    void *member = member_at(descriptor, setting->offset);
    if (setting->size == sizeof(bool))
        *(bool *)member = value;
    else if (setting->size == 4)
        *(uint32_t *)member = (uint32_t)value;
    else
        *(uint64_t *)member = value;
}

static void encode_schema(const wg_schema_t *schema, uint32_t number, wg_buffer_t *out)
{
    wg_buffer_t message = {0}, field = {0};
    wg_pb_bytes(&message, 1, wg_text(schema->name));
    wg_pb_varint(&message, 2, schema->version);
    for (size_t i = 0; i < schema->count; i++) {
        field.size = 0;
        wg_pb_bytes(&field, 1, wg_text(schema->fields[i].name));
        wg_pb_varint(&field, 2, schema->fields[i].type);
        wg_pb_varint(&field, 3, schema->fields[i].number);
        wg_pb_bytes(&message, 3, wg_buffer_bytes(&field));
    }
    wg_pb_bytes(out, number, wg_buffer_bytes(&message));
    wg_buffer_free(&field);
    wg_buffer_free(&message);
}

static void encode_setting(const wg_descriptor_t *descriptor, const wg_descriptor_t *defaults,
                           const setting_t *setting, wg_buffer_t *out)
{
    const char *member = member_at(descriptor, setting->offset);
    size_t count =
        setting->count_offset ? *(size_t *)member_at(descriptor, setting->count_offset) : 1;
    switch (setting->kind) {
    case NUMBER:
        if (load_number(descriptor, setting) != load_number(defaults, setting)) {
            wg_varint_put(out, setting->number << 3 | WG_PB_VARINT);
            wg_varint_put(out, load_number(descriptor, setting));
        }
        break;
    case TEXT:
    case NAME:
    case NAMES:
        for (size_t i = 0; i < count; i++)
            wg_pb_bytes(out, setting->number, wg_text(member + i * WG_NAME_SIZE));
        break;
    case ROUTE:
    case ROUTES:
        for (size_t i = 0; i < count; i++)
            wg_pb_bytes(out, setting->number,
                        wg_text(wg_route_text((const wg_route_t *)member + i).text));
        break;
    case TYPE:
        if (descriptor->schema.type)
            encode_schema(descriptor->schema.type, setting->number, out);
        break;
    }
}

void wg_descriptor_encode(const wg_descriptor_t *descriptor, wg_buffer_t *out)
{
    wg_descriptor_t *defaults = wg_descriptor_create(&descriptor->identity.route, "");
    wg_buffer_t block = {0};
    for (size_t i = 0; i < WG_COUNT(SETTINGS); i++) {
        encode_setting(descriptor, defaults, &SETTINGS[i], &block);
        if (i + 1 == WG_COUNT(SETTINGS) || SETTINGS[i + 1].block != SETTINGS[i].block) {
            wg_pb_bytes(out, SETTINGS[i].block, wg_buffer_bytes(&block));
            block.size = 0;
        }
    }
    wg_buffer_free(&block);
    wg_descriptor_release(defaults);
}

static bool take_text(wg_bytes_t bytes, char *out, size_t capacity)
{
    if (bytes.size >= capacity || (bytes.size && memchr(bytes.data, 0, bytes.size)))
        return false;
    memset(out, 0, capacity);
    if (bytes.size)
        memcpy(out, bytes.data, bytes.size);
    return true;
}

static bool take_name(wg_bytes_t bytes, char *out)
{
    return take_text(bytes, out, WG_NAME_SIZE) && wg_name_check("", out, NULL) == WG_OK;
}

static bool take_route(wg_bytes_t bytes, wg_route_t *route)
{
    char text[WG_ROUTE_TEXT_SIZE];
    return take_text(bytes, text, sizeof text) && wg_route_parse(text, route, NULL) == WG_OK;
}

static bool take_field(wg_bytes_t in, wg_field_t *out)
{
    for (wg_pb_field_t field; wg_pb_take(&in, &field);) {
        if (field.number == 1 && !take_text(field.bytes, out->name, sizeof out->name))
            return false;
        if (field.number == 2)
            out->type = field.value <= WG_TYPE_BYTES ? (wg_type_t)field.value : 0;
        if (field.number == 3)
            out->number = (uint32_t)WG_MIN(field.value, UINT32_MAX);
    }
    return in.size == 0 && out->type;
}

static bool take_schema(wg_bytes_t in, wg_schema_t **out)
{
    char name[WG_NAME_SIZE] = "";
    uint64_t version = 0;
    wg_field_t fields[WG_FIELDS_MAX] = {0};
    size_t count = 0;
    for (wg_pb_field_t field; wg_pb_take(&in, &field);) {
        if (field.number == 1 && !take_text(field.bytes, name, sizeof name))
            return false;
        if (field.number == 2)
            version = field.value;
        if (field.number == 3 &&
            (count == WG_FIELDS_MAX || !take_field(field.bytes, &fields[count++])))
            return false;
    }
    return in.size == 0 && !*out && version <= UINT32_MAX &&
           wg_schema_create(name, (uint32_t)version, fields, count, out, NULL) == WG_OK;
}

static bool take_setting(wg_descriptor_t *descriptor, const setting_t *setting,
                         const wg_pb_field_t *field)
{
    char *member = member_at(descriptor, setting->offset);
    size_t *count = member_at(descriptor, setting->count_offset);
    if (field->type != (setting->kind == NUMBER ? WG_PB_VARINT : WG_PB_BYTES))
        return false;
    switch (setting->kind) {
    case NUMBER:
        store_number(descriptor, setting, field->value);
        return field->value >= setting->min && field->value <= setting->max;
    case TEXT:
        return take_text(field->bytes, member, setting->size);
    case NAME:
        return field->bytes.size == 0 || take_name(field->bytes, member);
    case NAMES:
        return *count < setting->size / WG_NAME_SIZE &&
               take_name(field->bytes, member + (*count)++ * WG_NAME_SIZE);
    case ROUTE:
        return take_route(field->bytes, (wg_route_t *)member);
    case ROUTES:
        return *count < setting->size / sizeof(wg_route_t) &&
               take_route(field->bytes, (wg_route_t *)member + (*count)++);
    default:
        return take_schema(field->bytes, &descriptor->schema.type);
    }
}

/* Reads the first `count` of SETTINGS, and skips every other field. */
static wg_status_t take_blocks(wg_bytes_t in, size_t count, wg_descriptor_t *descriptor,
                               wg_error_t *error)
{
    for (wg_pb_field_t block; wg_pb_take(&in, &block);) {
        if (block.number > DEBUG)
            continue;
        for (wg_pb_field_t field; wg_pb_take(&block.bytes, &field);) {
            for (const setting_t *setting = SETTINGS; setting < SETTINGS + count; setting++) {
                if (setting->block == block.number && setting->number == field.number &&
                    !take_setting(descriptor, setting, &field))
                    return wg_fail(error, WG_INVALID, "a descriptor has a bad %s", setting->name);
            }
        }
        if (block.bytes.size)
            return wg_fail(error, WG_INVALID, "a descriptor is malformed");
    }
    return in.size ? wg_fail(error, WG_INVALID, "a descriptor is malformed") : WG_OK;
}

static wg_status_t check_whole(const wg_descriptor_t *descriptor, wg_error_t *error)
{
    const char *fields[] = {descriptor->time.field, descriptor->ordering.key_field};
    const wg_schema_t *schema = descriptor->schema.type;
    for (size_t i = 0; i < WG_COUNT(fields); i++) {
        if (*fields[i] && (!schema || wg_schema_find(schema, fields[i]) < 0))
            return wg_fail(error, WG_INVALID, "a descriptor names the field '%s', which it lacks",
                           fields[i]);
    }
    if (*descriptor->time.field &&
        schema->fields[wg_schema_find(schema, descriptor->time.field)].type >= WG_TYPE_STRING)
        return wg_fail(error, WG_INVALID, "a descriptor's time field is not a number");
    if (descriptor->retention.acks > descriptor->retention.copy_count + 1)
        return wg_fail(error, WG_INVALID, "a descriptor asks for more acks than it has stores");
    return WG_OK;
}

wg_status_t wg_descriptor_decode(wg_bytes_t bytes, wg_descriptor_t **out, wg_error_t *error)
{
    /* The defaults depend on the route, so that is read first. */
    wg_descriptor_t named = {0};
    WG_TRY(take_blocks(bytes, 1, &named, error));
    if (!named.identity.route.plane)
        return wg_fail(error, WG_INVALID, "a descriptor names no route");
    wg_descriptor_t *descriptor = wg_descriptor_create(&named.identity.route, "");
    wg_status_t status = take_blocks(bytes, WG_COUNT(SETTINGS), descriptor, error);
    if (status == WG_OK)
        status = check_whole(descriptor, error);
    if (status == WG_OK)
        *out = descriptor;
    else
        wg_descriptor_release(descriptor);
    return status;
}
