#include "links/carriers/classes.h"

#include "core/base/text.h"

const char *const wg_link_class_names[] = {
    "in_process", "shared_memory", "serial", "usb_cdc", "ble", "radio", "tcp", "udp", NULL};
const char *const wg_link_capability_names[] = {
    "ordered",   "reliable",      "replayable",         "zero_copy", "payload_lazy_open",
    "encrypted", "authenticated", "clock_sync_support", "mtu_bound", NULL};

enum {
    LOSSLESS = WG_CAN_ORDERED | WG_CAN_RELIABLE,
    /* The ends share a kernel, which vouches for the peer and gives both one clock. */
    LOCAL = LOSSLESS | WG_CAN_AUTHENTICATED | WG_CAN_CLOCK_SYNC,
};

uint32_t wg_link_capabilities(wg_link_class_t class)
{
    static const uint32_t CAPABILITIES[] = {
        [WG_LINK_IN_PROCESS] = LOCAL,
        [WG_LINK_SHARED_MEMORY] = LOCAL | WG_CAN_ZERO_COPY | WG_CAN_MTU_BOUND,
        [WG_LINK_SERIAL] = WG_CAN_ORDERED,
        [WG_LINK_USB_CDC] = WG_CAN_ORDERED, /* Often a UART lies behind it. */
        [WG_LINK_BLE] = WG_CAN_ORDERED | WG_CAN_MTU_BOUND,
        [WG_LINK_RADIO] = WG_CAN_MTU_BOUND,
        [WG_LINK_TCP] = LOSSLESS,
        [WG_LINK_UDP] = WG_CAN_MTU_BOUND,
    };
    return CAPABILITIES[class];
}

bool wg_link_has_datagrams(wg_link_class_t class)
{
    return class == WG_LINK_IN_PROCESS || class == WG_LINK_SHARED_MEMORY ||
           class == WG_LINK_RADIO || class == WG_LINK_UDP;
}

static uint32_t raised(uint32_t own, wg_link_protocol_t protocol)
{
    if (protocol == WG_PROTOCOL_PLAIN)
        return own;
    uint32_t framed = (own & ~(uint32_t)(WG_CAN_MTU_BOUND | WG_CAN_ZERO_COPY)) | LOSSLESS |
                      WG_CAN_REPLAYABLE | WG_CAN_CLOCK_SYNC;
    return protocol == WG_PROTOCOL_NODE ? framed | WG_CAN_PAYLOAD_LAZY_OPEN : framed;
}

static void describe(const wg_link_spec_t *spec, wg_link_plan_t *plan)
{
    wg_buffer_t text = {0};
    wg_buffer_printf(&text, "%s, ", wg_link_class_names[spec->class]);
    if (plan->retransmits)
        wg_buffer_printf(&text, "with retransmission, resequencing%s",
                         plan->fragments ? ", fragmentation" : "");
    else
        wg_buffer_printf(&text, plan->framed ? "with framing only" : "bound directly");
    const char *separator = ": ";
    for (unsigned bit = 0; wg_link_capability_names[bit]; bit++) {
        if (plan->capabilities >> bit & 1) {
            wg_buffer_printf(&text, "%s%s", separator, wg_link_capability_names[bit]);
            separator = ", ";
        }
    }
    WG_SET_TEXT(plan->text, wg_buffer_text(&text));
    wg_buffer_free(&text);
}

wg_status_t wg_link_plan(const wg_link_spec_t *spec, wg_link_protocol_t protocol,
                         wg_link_plan_t *plan, wg_error_t *error)
{
#ifndef WG_BLE
    if (spec->class == WG_LINK_BLE)
        return wg_fail(error, WG_INVALID,
                       "this build has no BLE; build with libsystemd-dev installed");
#endif
    uint32_t own = wg_link_capabilities(spec->class);
    if (spec->dtls_key_file)
        own |= WG_CAN_ENCRYPTED | WG_CAN_AUTHENTICATED;
    *plan = (wg_link_plan_t){.capabilities = raised(own, protocol),
                             .framed = protocol != WG_PROTOCOL_PLAIN};
    /* Sending a frame again puts it out of order, even on a link that keeps order. */
    plan->retransmits = plan->resequences = plan->framed && (own & LOSSLESS) != LOSSLESS;
    plan->fragments = plan->framed;
    describe(spec, plan);

    uint32_t lacking = spec->needs & ~plan->capabilities;
    if (!lacking)
        return WG_OK;
    uint32_t first = lacking & (0 - lacking);
    if (spec->class == WG_LINK_UDP && first & (WG_CAN_ENCRYPTED | WG_CAN_AUTHENTICATED))
        return wg_fail(error, WG_INVALID, "this udp link is not '%s'; give it 'dtls'",
                       wg_link_capability_names[__builtin_ctz(first)]);
    bool agent_would = protocol == WG_PROTOCOL_PLAIN && (raised(own, WG_PROTOCOL_AGENT) & first);
    return wg_fail(error, WG_INVALID, "this %s link is not '%s', and %s",
                   wg_link_class_names[spec->class], wg_link_capability_names[__builtin_ctz(first)],
                   agent_would ? "a plain device cannot take part in making it so; use "
                                 "'protocol: agent' or another link"
                               : "no middleware makes it so; use another link");
}
