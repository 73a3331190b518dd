/* The sizes that programs built against the first release rely on. A new member of one of these
 * takes the place of some of its `reserved`. */
#include <wiregraph/mailbox.h>

#include "../../sdk/c/include/wiregraph/client.h"
#include "../../sdk/c/include/wiregraph/embedded.h"
#include "unit.h"

#define SIZE(type, bytes)                                                                          \
    {                                                                                              \
#type, sizeof(type), bytes                                                                 \
    }

START_TEST(public_structs_keep_their_sizes)
{
    const struct {
        const char *name;
        size_t size, released;
    } types[] = {
        SIZE(wg_port_t, 4),
        SIZE(wg_stream_t, 4),
        SIZE(wg_namespace_t, 4),
        SIZE(wg_template_t, 4),
        SIZE(wg_library_t, 56),
        SIZE(wg_mailbox_t, 4),
        SIZE(wg_queue_spec_t, 96),
        SIZE(wg_mailbox_spec_t, 232),
        SIZE(wg_edge_spec_t, 152),
        SIZE(wg_middleware_t, 112),
        SIZE(wg_readable_t, 4),
        SIZE(wg_writable_t, 4),
        SIZE(wg_ancestry_t, 160),
        SIZE(wg_item_t, 144),
        SIZE(wg_assignment_t, 16),
        SIZE(wg_parameter_t, 48),
        SIZE(wg_timing_t, 64),
        SIZE(wg_cell_t, 32),
        SIZE(wg_operator_t, 176),
        SIZE(wg_keying_t, 32),
        SIZE(wg_filter_spec_t, 40),
        SIZE(wg_map_spec_t, 40),
        SIZE(wg_taint_spec_t, 48),
        SIZE(wg_ewma_spec_t, 88),
        SIZE(wg_fold_spec_t, 104),
        SIZE(wg_aggregate_spec_t, 88),
        SIZE(wg_hysteresis_spec_t, 104),
        SIZE(wg_debounce_spec_t, 136),
        SIZE(wg_throttle_spec_t, 88),
        SIZE(wg_sample_spec_t, 144),
        SIZE(wg_dedupe_spec_t, 64),
        SIZE(wg_resequence_spec_t, 104),
        SIZE(wg_window_spec_t, 176),
        SIZE(wg_pairing_t, 120),
        SIZE(wg_join_spec_t, 192),
        SIZE(wg_lookup_spec_t, 168),
        SIZE(wg_materialize_spec_t, 72),
        SIZE(wg_clock_spec_t, 64),
        SIZE(wg_lazy_spec_t, 40),
        SIZE(wg_port_spec_t, 456),
        SIZE(wg_route_t, 160),
        SIZE(wg_field_t, 56),
        SIZE(wg_value_t, 16),
        SIZE(wg_schema_t, 64),
        SIZE(wg_error_t, 516),
        SIZE(wg_bytes_t, 16),
        SIZE(wg_read_port_t, 176),
        SIZE(wg_write_port_t, 176),
        SIZE(wg_connection_spec_t, 80),
        SIZE(wg_sender_spec_t, 96),
        SIZE(wg_outgoing_t, 160),
        SIZE(wg_bookmark_t, 16),
        SIZE(wg_receiver_spec_t, 112),
        SIZE(wg_lease_t, 8),
        SIZE(wg_taker_spec_t, 80),
        SIZE(wg_ephemeral_t, 160),
        SIZE(wg_ephemeral_spec_t, 280),
        SIZE(wg_embedded_spec_t, 184),
    };
    for (size_t i = 0; i < WG_COUNT(types); i++)
        ck_assert_msg(types[i].size == types[i].released, "%s has %zu bytes, and had %zu",
                      types[i].name, types[i].size, types[i].released);
}
END_TEST

void wg_test_cases(TCase *cases)
{
    if (sizeof(void *) == 8) /* The figures are those of 64-bit machines. */
        tcase_add_test(cases, public_structs_keep_their_sizes);
}
