/* The AIS mixer: a byte of options, then datagrams as pieces, from two senders in turn. */
#include "fuzz.h"
#include "node/ais/simulation.h"

static void on_output(void *context, size_t target, wg_bytes_t datagram)
{
    (void)context;
    WG_ASSERT(target == 0 && datagram.size > 2 &&
              memcmp(datagram.data + datagram.size - 2, "\r\n", 2) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    wg_bytes_t in = wg_bytes(data, size);
    uint8_t options = wg_fuzz_byte(&in);
    wg_ais_simulation_t *mixer = WG_NEW(wg_ais_simulation_t);
    wg_ais_settings_t *settings = &mixer->settings;
    *settings = wg_ais_default_settings();
    settings->target_count = 1;
    settings->counts_ids = true;
    bool *flags[] = {&settings->syntax.dollar_sentences, &settings->syntax.merge_tags,
                     &settings->syntax.verify_checksum,  &settings->keeps_time,
                     &settings->keeps_group_id,          &settings->tags_singles,
                     &settings->dedupes_payloads};
    for (size_t i = 0; i < WG_COUNT(flags); i++)
        *flags[i] = options >> i & 1;
    mixer->target_names = (const char *[]){"out"};
    mixer->send = on_output;
    wg_ais_simulation_start(mixer);
    wg_map_t aliases = {0};
    for (int64_t count = 0; in.size; count++)
        wg_ais_simulation_hear(mixer, &(wg_ais_naming_t){WG_AIS_UDP, NULL, &aliases},
                               wg_text(count % 4 == 3 ? "[::1]:2" : "127.0.0.1:1"), 300 * count,
                               wg_fuzz_piece(&in));
    wg_ais_simulation_clear(mixer);
    free(mixer);
    return 0;
}
