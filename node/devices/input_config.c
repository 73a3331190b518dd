/* Routes with `from: {device: ...}`. */
#include <wiregraph/arq.h>

#include "core/base/text.h"
#include "node/devices/plan.h"
#include "node/format/csv.h"

/* Line ends that would leave a pattern without effect, and nobody the wiser. */
static wg_status_t check_line_ends(wg_bytes_t text, wg_pattern_use_t use, wg_error_t *error)
{
    text = wg_trim(text);
    if (text.size < 2)
        return WG_OK;
    const uint8_t *tail = text.data + text.size - 2;
    if (tail[0] == '\\' && (tail[1] == 'n' || tail[1] == 'r'))
        return wg_fail(error, WG_INVALID,
                       "this ends with a backslash and '%c'; YAML reads \\%c as a line end only in "
                       "double quotes",
                       tail[1], tail[1]);
    if (use == WG_PATTERN_MATCH &&
        (memchr(text.data, '\n', text.size) || memchr(text.data, '\r', text.size)))
        return wg_fail(error, WG_INVALID, "a pattern matches one line, and this has several");
    return WG_OK;
}

wg_status_t wg_pattern_read(wg_deployment_t *deployment, wg_yaml_t *yaml, const char *key,
                            const wg_schema_t *schema, wg_pattern_use_t use,
                            const wg_pattern_t **out, wg_error_t *error)
{
    wg_bytes_t text = {0};
    WG_TRY(wg_yaml_bytes(yaml, key, &text, error));
    const wg_yaml_t *at = wg_yaml_peek(yaml, key);
    if (!at)
        return WG_OK;
    WG_TRY(wg_yaml_locate(at, check_line_ends(text, use, error), error));
    WG_TRY(wg_yaml_locate(at, wg_pattern_compile(&deployment->arena, text, schema, use, out, error),
                          error));
    const char *omitted = use == WG_PATTERN_MATCH ? wg_pattern_omitted(*out) : NULL;
    return omitted
               ? wg_yaml_fail(at, error, "this gives no value to '%s'; add {%s}", omitted, omitted)
               : WG_OK;
}

static wg_status_t read_columns(wg_deployment_t *deployment, wg_yaml_t *from,
                                wg_input_plan_t *input, wg_error_t *error)
{
    input->separators = ",;\t";
    wg_yaml_t *columns = NULL;
    WG_TRY(wg_yaml_text(from, "separator", &input->separators, error));
    if (wg_yaml_peek(from, "separator") && strlen(input->separators) != 1)
        return wg_yaml_fail(wg_yaml_peek(from, "separator"), error, "'separator' is one character");
    WG_TRY(wg_yaml_list(from, "columns", &columns, error));
    if (columns && columns->count > WG_COLUMNS_MAX)
        return wg_yaml_fail(columns, error, "a row has at most %d columns", WG_COLUMNS_MAX);
    input->columns = wg_arena_alloc(
        &deployment->arena, (columns ? columns->count + 1 : input->schema->count) * sizeof(int));
    bool given[WG_FIELDS_MAX] = {0};
    WG_YAML_EACH (column, columns) {
        int *field = &input->columns[input->column_count++];
        *field = -1;
        if (strcmp(column->text, "_") != 0)
            WG_TRY(wg_deployment_field(input->schema, column->text, column, field, error));
        if (*field >= 0)
            given[*field] = true;
    }
    for (size_t i = 0; i < input->schema->count; i++) {
        if (!columns)
            input->columns[input->column_count++] = (int)i;
        else if (!given[i])
            return wg_yaml_fail(columns, error, "no column gives '%s'",
                                input->schema->fields[i].name);
    }
    return WG_OK;
}

static wg_status_t read_named_format(wg_deployment_t *deployment, wg_yaml_t *from,
                                     wg_input_plan_t *input, wg_error_t *error)
{
    static const char *const FORMATS[] = {"lines", "frames", "csv", "jsonl", NULL};
    int format = WG_INPUT_LINES;
    WG_TRY(wg_yaml_enum(from, "format", FORMATS, &format, error));
    input->format = (wg_input_format_t)format;
    if (format == WG_INPUT_LINES && input->schema) {
        WG_TRY(wg_yaml_check_used(from, error));
        return wg_yaml_fail(from, error,
                            "say how lines become a %s: add 'match', or 'format: csv' or 'jsonl'",
                            input->schema->name);
    }
    if (format == WG_INPUT_CSV && !input->schema)
        return wg_yaml_fail(from, error, "CSV needs a 'schema' for this route");
    return format == WG_INPUT_CSV ? read_columns(deployment, from, input, error) : WG_OK;
}

static wg_status_t read_format(wg_deployment_t *deployment, wg_devices_plan_t *plan,
                               wg_yaml_t *from, wg_input_plan_t *input, wg_error_t *error)
{
    wg_schema_t *implied = NULL;
    if (wg_yaml_get(from, "match")) {
        input->format = WG_INPUT_MATCH;
        return wg_pattern_read(deployment, from, "match", input->schema, WG_PATTERN_MATCH,
                               &input->pattern, error);
    }
    if (wg_yaml_get(from, "nmea")) {
        int sentence = 0;
        WG_TRY(wg_yaml_enum(from, "nmea", wg_nmea_names, &sentence, error));
        input->format = WG_INPUT_NMEA;
        input->sentence = (wg_nmea_kind_t)sentence;
        implied = wg_nmea_schema(input->sentence);
    } else if (wg_yaml_get(from, "binary")) {
        wg_binary_layout_t *layout = wg_arena_alloc(&deployment->arena, sizeof *layout);
        WG_TRY(wg_binary_read(wg_yaml_get(from, "binary"), layout, &implied, error));
        input->format = WG_INPUT_BINARY;
        input->layout = layout;
    } else {
        return read_named_format(deployment, from, input, error);
    }
    WG_PUSH(plan->schemas, implied);
    input->schema = implied;
    return WG_OK;
}

static wg_status_t read_device_time(wg_yaml_t *from, wg_input_plan_t *input, wg_error_t *error)
{
    static const char *const UNITS[] = {"s", "ms", "us", "ns", NULL};
    static const int64_t UNIT_NS[] = {WG_SECONDS(1), WG_MS(1), WG_US(1), 1};
    wg_yaml_t *time = input->format >= WG_INPUT_CSV ? wg_yaml_get(from, "device_time") : NULL;
    if (!time)
        return WG_OK;
    const char *name = "";
    int unit = 0;
    WG_TRY(wg_yaml_require(time, "field", error));
    WG_TRY(wg_yaml_require(time, "unit", error));
    WG_TRY(wg_yaml_text(time, "field", &name, error));
    WG_TRY(wg_yaml_enum(time, "unit", UNITS, &unit, error));
    WG_TRY(wg_deployment_field(input->schema, name, time, &input->time_field, error));
    input->time_unit_ns = UNIT_NS[unit];
    if (!wg_type_is_number(input->schema->fields[input->time_field].type))
        return wg_yaml_fail(time, error, "a time is a number, and '%s' is not", name);
    return WG_OK;
}

static wg_units_t units_of(wg_input_format_t format)
{
    return format == WG_INPUT_NMEA     ? WG_UNITS_SENTENCES
           : format == WG_INPUT_BINARY ? WG_UNITS_BINARY
           : format == WG_INPUT_FRAMES ? WG_UNITS_FRAMES
                                       : WG_UNITS_LINES;
}

static wg_status_t read_input(wg_deployment_t *deployment, wg_devices_plan_t *plan,
                              wg_planned_route_t *route, wg_yaml_t *from, wg_error_t *error)
{
    wg_descriptor_t *descriptor = route->descriptor;
    wg_device_plan_t *device;
    WG_TRY(wg_device_find(plan, from, &device, error));
    wg_input_plan_t *input = wg_arena_alloc(&deployment->arena, sizeof *input);
    *input = (wg_input_plan_t){.route = descriptor->identity.route,
                               .schema = descriptor->schema.type,
                               .format = WG_INPUT_AGENT,
                               .time_field = -1};
    bool agent = device->protocol == WG_PROTOCOL_AGENT;
    if (agent && !input->schema)
        return wg_yaml_fail(from, error, "give this route the 'schema' that the board announces");
    if (!agent) {
        WG_TRY(read_format(deployment, plan, from, input, error));
        WG_TRY(read_device_time(from, input, error));
        WG_TRY(wg_device_needs_units(device, units_of(input->format), from, error));
    }
    wg_list_append(&device->inputs, &input->link);
    WG_SET_TEXT(descriptor->environment.transport, wg_link_class_names[device->link.class]);
    WG_SET_TEXT(descriptor->environment.device_class, agent ? "agent" : "plain");
    descriptor->ordering.resequence_window = device->link_plan.resequences ? WG_ARQ_MAX_WINDOW : 0;
    descriptor->flow.overflow =
        descriptor->retention.retained ? WG_OVERFLOW_SPILL_TO_STORE : WG_OVERFLOW_DROP_NEWEST;
    WG_TRY(wg_deployment_claim(
        route, &(wg_claim_t){device->name, agent ? WG_PRODUCER_FIRMWARE_AGENT : WG_PRODUCER_DEVICE},
        error));
    return wg_deployment_infer(route, device->node, input->schema, error);
}

wg_status_t wg_inputs_read(wg_deployment_t *deployment, wg_devices_plan_t *plan, wg_error_t *error)
{
    for (size_t i = 0; i < deployment->routes.count; i++) {
        wg_planned_route_t *route = deployment->routes.items[i];
        wg_yaml_t *from = route->listed ? wg_yaml_peek(route->yaml, "from") : NULL;
        if (wg_yaml_get(from, "device"))
            WG_TRY(read_input(deployment, plan, route, from, error));
    }
    return WG_OK;
}
