/* A device that knows nothing of WireGraph. */
#include <ctype.h>

#include "core/base/text.h"
#include "node/devices/device.h"
#include "node/devices/input.h"
#include "node/format/escape.h"

/* A receiver whose date is earlier has missed a GPS week rollover. */
#define EARLIEST_UTC_NS WG_SECONDS(1704067200)
/* A sentence follows the second that it names by up to about this. */
#define GPS_ERROR_NS WG_SECONDS(1)
#define COMPLAIN_EVERY_NS WG_SECONDS(600)

typedef struct {
    wg_device_t *device;
    const wg_write_plan_t *plan;
    wg_binding_t *binding;
    wg_buffer_t text;
} port_t;

typedef struct {
    wg_device_t *device;
    wg_unit_splitter_t splitter;
    WG_VECTOR(const wg_binary_layout_t *) layouts;
    wg_input_t *inputs;
    port_t *ports;
    size_t input_count, port_count;
    int64_t complain_ns;   /* When a skipped line may next be logged. */
    int64_t gps_offset_ns; /* The anchor that this device gave. */
} plain_t;

static wg_status_t vet(void *context, const wg_value_t *values, wg_error_t *error)
{
    port_t *port = context;
    const wg_link_spec_t *link = &port->device->plan->link;
    port->text.size = 0;
    WG_TRY(wg_pattern_fill(port->plan->send, values, INT32_MAX, &port->text, error));
    if ((link->class == WG_LINK_RADIO || link->class == WG_LINK_UDP) && port->text.size > link->mtu)
        return wg_fail(error, WG_LIMIT, "the command has %zu bytes, and the link's mtu is %u",
                       port->text.size, link->mtu);
    return WG_OK;
}

static bool send_order(void *context, const wg_order_t *order)
{
    port_t *port = context;
    wg_link_supervisor_t *supervisor = &port->device->supervisor;
    port->text.size = 0;
    if (wg_pattern_fill(port->plan->send, order->values, order->id, &port->text, NULL) != WG_OK ||
        !wg_link_supervisor_send(supervisor, wg_buffer_bytes(&port->text)))
        return false;
    wg_carrier_limit(supervisor->carrier, order->expires_ns);
    return true;
}

/* A command that rounds a number is confirmed by a report of the rounded one. */
static bool alike(void *context, const wg_value_t *a, const wg_value_t *b)
{
    port_t *port = context;
    wg_buffer_t *text = &port->text;
    text->size = 0;
    if (wg_pattern_fill(port->plan->send, a, 0, text, NULL) != WG_OK)
        return false;
    size_t size = text->size;
    return wg_pattern_fill(port->plan->send, b, 0, text, NULL) == WG_OK && text->size == 2 * size &&
           memcmp(text->data, text->data + size, size) == 0;
}

static bool offer_to_port(const port_t *port, wg_bytes_t line)
{
    const wg_write_plan_t *plan = port->plan;
    wg_value_t values[WG_FIELDS_MAX];
    uint32_t id = 0;
    bool refused = plan->refusal && wg_pattern_match(plan->refusal, line, values, &id);
    bool answered =
        refused || (id = 0, plan->ack && wg_pattern_match(plan->ack, line, values, &id));
    if (answered && (id || !wg_pattern_has_id(refused ? plan->refusal : plan->ack)))
        wg_binding_answer(port->binding, id, refused ? WG_OUTCOME_REJECTED : WG_OUTCOME_APPLIED,
                          refused ? line : (wg_bytes_t){0});
    bool reported = plan->reported && wg_pattern_match(plan->reported, line, values, NULL);
    if (reported)
        wg_binding_report(port->binding, values, 0, NULL);
    return answered || reported;
}

/* The node's own wall clock, once it is set, has the last word. */
static void anchor(plain_t *plain, wg_bytes_t sentence)
{
    wg_loop_t *loop = plain->device->node->loop;
    wg_value_t values[WG_FIELDS_MAX];
    int64_t utc_ns;
    if (loop->utc_offset_ns != plain->gps_offset_ns ||
        !wg_nmea_decode(WG_NMEA_RMC, sentence, values, &utc_ns) || utc_ns < EARLIEST_UTC_NS)
        return;
    int64_t offset_ns = utc_ns - loop->now_ns;
    if (loop->utc_offset_ns != WG_NO_TIME && llabs(offset_ns - loop->utc_offset_ns) < GPS_ERROR_NS)
        return;
    if (loop->utc_offset_ns == WG_NO_TIME)
        wg_log(loop, WG_LOG_INFO, "device %s gives the time: %s", plain->device->plan->name,
               wg_utc_text(utc_ns).text);
    loop->utc_offset_ns = plain->gps_offset_ns = offset_ns;
    loop->utc_error_ns = GPS_ERROR_NS;
}

/* With `retried`, routes that take any line have had this one already. */
static bool offer(plain_t *plain, wg_bytes_t unit, bool retried, bool *taken)
{
    bool understood = false;
    for (size_t i = 0; i < plain->input_count; i++) {
        bool takes_any = plain->inputs[i].plan->format == WG_INPUT_LINES;
        if (!(takes_any && retried) &&
            wg_input_offer(&plain->inputs[i], unit, plain->device->node->loop->now_ns))
            *(takes_any ? taken : &understood) = true;
    }
    for (size_t i = 0; i < plain->port_count; i++)
        understood |= offer_to_port(&plain->ports[i], unit);
    *taken |= understood;
    return understood;
}

static bool is_text(uint8_t byte)
{
    return byte == '\t' || (byte >= ' ' && byte <= '~');
}

/* How many bytes to skip, such as those of a device powering up; 0 if none may be. A line that is
 * damaged in its middle is not mended: the end of "2?1.5" is no reading. */
static size_t noise_before(wg_bytes_t line)
{
    size_t start = line.size;
    while (start && is_text(line.data[start - 1]))
        start--;
    if (start == line.size)
        return 0;
    bool begins_word = isalpha(line.data[start]) || line.data[start] == '{';
    for (size_t i = 0; i < start && !begins_word; i++) {
        if (is_text(line.data[i]))
            return 0;
    }
    return start;
}

static void complain(plain_t *plain, wg_bytes_t line)
{
    wg_loop_t *loop = plain->device->node->loop;
    if (loop->now_ns < plain->complain_ns)
        return;
    plain->complain_ns = loop->now_ns + COMPLAIN_EVERY_NS;
    wg_buffer_t shown = {0};
    wg_escape_terminal(wg_bytes(line.data, WG_MIN(line.size, 100)), &shown);
    wg_log(loop, WG_LOG_WARNING,
           "device %s sent '%s', which fits none of its routes; such input is skipped and counted",
           plain->device->plan->name, wg_buffer_text(&shown));
    wg_buffer_free(&shown);
}

static void on_unit(void *context, wg_bytes_t unit)
{
    plain_t *plain = context;
    wg_units_t units = plain->splitter.units;
    bool sentence = units == WG_UNITS_SENTENCES && wg_nmea_is_sentence(unit);
    if (sentence && plain->device->plan->gives_utc)
        anchor(plain, unit);
    bool taken = sentence;
    size_t skipped =
        !offer(plain, unit, false, &taken) && units <= WG_UNITS_SENTENCES ? noise_before(unit) : 0;
    if (skipped && !offer(plain, wg_bytes(unit.data + skipped, unit.size - skipped), true, &taken))
        skipped = 0;
    *plain->splitter.noise_bytes += taken ? skipped : unit.size;
    if (taken || !plain->device->plan->has_units)
        wg_link_supervisor_heard(&plain->device->supervisor);
    else
        complain(plain, unit);
}

static void on_received(void *driver, wg_bytes_t bytes)
{
    plain_t *plain = driver;
    wg_splitter_feed(&plain->splitter, bytes, plain->device->supervisor.carrier->datagrams);
}

static void on_writable(void *driver)
{
    plain_t *plain = driver;
    for (size_t i = 0; i < plain->port_count; i++)
        wg_binding_link(plain->ports[i].binding, plain->device->up);
}

static void on_link(void *driver, bool up)
{
    plain_t *plain = driver;
    wg_splitter_reset(&plain->splitter);
    for (size_t i = 0; i < plain->input_count && up; i++) {
        wg_spout_outage(&plain->inputs[i].spout);
        plain->inputs[i].last_ns = WG_NO_TIME;
    }
    on_writable(plain);
}

static void *create(wg_device_t *device)
{
    const wg_device_plan_t *plan = device->plan;
    plain_t *plain = WG_NEW(plain_t);
    plain->device = device;
    plain->gps_offset_ns = WG_NO_TIME;
    plain->inputs = wg_alloc((plan->inputs.count + 1) * sizeof *plain->inputs);
    plain->ports = wg_alloc((plan->writes.count + 1) * sizeof *plain->ports);
    WG_LIST_EACH (wg_input_plan_t, input, &plan->inputs, link) {
        wg_input_open(&plain->inputs[plain->input_count++], device->node->mesh, input, plan->name);
        if (input->layout)
            WG_PUSH(plain->layouts, input->layout);
    }
    WG_LIST_EACH (wg_write_plan_t, write, &plan->writes, in_device) {
        port_t *port = &plain->ports[plain->port_count++];
        *port = (port_t){.device = device, .plan = write};
        wg_actuator_t actuator = {send_order, vet, alike, port,
                                  .remembers_ids = wg_pattern_has_id(write->send)};
        port->binding = wg_binding_create(device->node, &write->binding, &actuator);
    }
    plain->splitter = (wg_unit_splitter_t){
        plan->units,
        plain->layouts.items,
        plain->layouts.count,
        on_unit,
        plain,
        wg_counter(device->node->loop, "device_noise_bytes_total{%s}", device->label)};
    return plain;
}

static void report(void *driver, wg_facts_t *facts)
{
    const plain_t *plain = driver;
    for (size_t i = 0; i < plain->input_count; i++)
        wg_device_route_facts(plain->device, &plain->inputs[i].plan->route,
                              plain->inputs[i].last_ns, facts);
    for (size_t i = 0; i < plain->port_count; i++) {
        wg_device_route_facts(plain->device, &plain->ports[i].plan->binding.route, WG_NO_TIME,
                              facts);
        wg_binding_facts(plain->ports[i].binding, facts);
    }
}

static void drain(void *driver)
{
    plain_t *plain = driver;
    for (size_t i = 0; i < plain->input_count; i++)
        wg_spout_flush(&plain->inputs[i].spout);
    for (size_t i = 0; i < plain->port_count; i++)
        wg_binding_drain(plain->ports[i].binding);
}

static void destroy(void *driver)
{
    plain_t *plain = driver;
    for (size_t i = 0; i < plain->input_count; i++)
        wg_input_close(&plain->inputs[i]);
    for (size_t i = 0; i < plain->port_count; i++) {
        wg_binding_destroy(plain->ports[i].binding);
        wg_buffer_free(&plain->ports[i].text);
    }
    wg_splitter_reset(&plain->splitter);
    free(plain->layouts.items);
    free(plain->inputs);
    free(plain->ports);
    free(plain);
}

const wg_driver_t wg_plain_driver = {create, on_link, on_writable, on_received,
                                     report, drain,   destroy};
