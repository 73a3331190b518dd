/* What a plain device sends: a byte for how it is cut, a pattern as a piece, then its bytes as
 * pieces. Each unit is tried as NMEA, against the pattern, and as a binary frame. */
#include "fuzz.h"
#include "node/devices/formats/nmea.h"
#include "node/devices/formats/pattern.h"
#include "node/devices/formats/splitter.h"

enum { UNIT_BITS = 3, DATAGRAMS = 4 };

static const wg_binary_layout_t LAYOUT = {
    {0xaa, 0x55},  2, 9, true,
    WG_CHECK_SUM8, 2, 2, {{WG_RAW_SIGNED, 2, 2, true, 0.5, 1}, {WG_RAW_FLOAT, 4, 4}}};

static void decode_sentence(wg_bytes_t sentence)
{
    wg_value_t values[WG_FIELDS_MAX];
    int64_t utc_ns;
    for (wg_nmea_kind_t kind = WG_NMEA_GGA; kind <= WG_NMEA_VTG; kind++)
        wg_nmea_decode(kind, sentence, values, &utc_ns);
}

static void on_unit(void *context, wg_bytes_t unit)
{
    wg_value_t values[WG_FIELDS_MAX];
    uint32_t id;
    if (context)
        wg_pattern_match(context, unit, values, &id);
    if (wg_binary_judge(&LAYOUT, unit) == WG_FRAME_YES)
        wg_binary_decode(&LAYOUT, unit.data, values);
    decode_sentence(unit);

    /* Again with a checksum that holds, to get past it. */
    wg_buffer_t sentence = {0};
    uint8_t sum = 0;
    for (size_t i = 1; i < unit.size; i++)
        sum ^= unit.data[i];
    wg_buffer_append(&sentence, unit.data, unit.size);
    wg_buffer_printf(&sentence, "*%02X", sum);
    decode_sentence(wg_buffer_bytes(&sentence));
    wg_buffer_free(&sentence);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    wg_bytes_t in = wg_bytes(data, size);
    uint8_t flags = wg_fuzz_byte(&in);
    wg_schema_t *schema = wg_fuzz_schema();
    wg_arena_t arena = {0};
    const wg_pattern_t *pattern;
    if (wg_pattern_compile(&arena, wg_fuzz_piece(&in), schema, WG_PATTERN_MATCH, &pattern, NULL) !=
        WG_OK)
        pattern = NULL;
    uint64_t noise_bytes = 0;
    wg_unit_splitter_t splitter = {(wg_units_t)(flags & UNIT_BITS),
                                   (const wg_binary_layout_t *[]){&LAYOUT},
                                   1,
                                   on_unit,
                                   (void *)pattern,
                                   &noise_bytes};
    while (in.size)
        wg_splitter_feed(&splitter, wg_fuzz_piece(&in), flags & DATAGRAMS);
    WG_ASSERT(noise_bytes <= size);
    wg_splitter_reset(&splitter);
    wg_arena_clear(&arena);
    wg_schema_release(schema);
    return 0;
}
