/* Typed fields from AIS sentences, for the message types of ITU-R M.1371 that tell where a station
 * is and what it is: 1 to 5, 18, 19, 21 and 24. */
#include <math.h>

#include "core/graph/graph.h"
#include "node/ais/assembler.h"

enum {
    TYPE,
    MMSI,
    REPEAT,
    PLACED,
    LAT,
    LON,
    ACCURACY,
    SPEED,
    COURSE,
    HEADING,
    STATUS,
    TURN,
    SECOND,
    NAME,
    CALLSIGN,
    IMO,
    SHIP_TYPE,
    TO_BOW,
    TO_STERN,
    TO_PORT,
    TO_STARBOARD,
    DRAUGHT,
    DESTINATION,
    YEAR,
    MONTH,
    DAY,
    HOUR,
    MINUTE,
    EPFD,
    RAIM,
    AID_TYPE,
    OFF_POSITION,
    VIRTUAL_AID,
    PART,
    MOTHERSHIP,
    FIELDS,
};

static const wg_field_t SCHEMA[FIELDS] = {
    {"type", WG_TYPE_U32},
    {"mmsi", WG_TYPE_U32},
    {"repeat", WG_TYPE_U32},
    {"has_position", WG_TYPE_BOOL},
    {"lat", WG_TYPE_F64},
    {"lon", WG_TYPE_F64},
    {"accuracy", WG_TYPE_BOOL},
    {"speed", WG_TYPE_F32},
    {"course", WG_TYPE_F32},
    {"heading", WG_TYPE_U32},
    {"status", WG_TYPE_U32},
    {"turn", WG_TYPE_I32},
    {"second", WG_TYPE_U32},
    {"name", WG_TYPE_STRING},
    {"callsign", WG_TYPE_STRING},
    {"imo", WG_TYPE_U32},
    {"ship_type", WG_TYPE_U32},
    {"to_bow", WG_TYPE_U32},
    {"to_stern", WG_TYPE_U32},
    {"to_port", WG_TYPE_U32},
    {"to_starboard", WG_TYPE_U32},
    {"draught", WG_TYPE_F32},
    {"destination", WG_TYPE_STRING},
    {"year", WG_TYPE_U32},
    {"month", WG_TYPE_U32},
    {"day", WG_TYPE_U32},
    {"hour", WG_TYPE_U32},
    {"minute", WG_TYPE_U32},
    {"epfd", WG_TYPE_U32},
    {"raim", WG_TYPE_BOOL},
    {"aid_type", WG_TYPE_U32},
    {"off_position", WG_TYPE_BOOL},
    {"virtual_aid", WG_TYPE_BOOL},
    {"part", WG_TYPE_U32},
    {"mothership_mmsi", WG_TYPE_U32},
};

/* A field's first bit and its width. A layout ends with a width of 0. */
typedef struct {
    uint16_t field, first, width;
} place_t;

#define POSITION(at)                                                                               \
    {ACCURACY, (at), 1}, {LON, (at) + 1, 28},                                                      \
    {                                                                                              \
        LAT, (at) + 29, 27                                                                         \
    }
#define MOTION(at)                                                                                 \
    {SPEED, (at), 10}, POSITION((at) + 10), {COURSE, (at) + 66, 12}, {HEADING, (at) + 78, 9},      \
    {                                                                                              \
        SECOND, (at) + 87, 6                                                                       \
    }
#define SIZE(at)                                                                                   \
    {TO_BOW, (at), 9}, {TO_STERN, (at) + 9, 9}, {TO_PORT, (at) + 18, 6},                           \
    {                                                                                              \
        TO_STARBOARD, (at) + 24, 6                                                                 \
    }
#define DATE(at)                                                                                   \
    {MONTH, (at), 4}, {DAY, (at) + 4, 5}, {HOUR, (at) + 9, 5},                                     \
    {                                                                                              \
        MINUTE, (at) + 14, 6                                                                       \
    }

static const place_t COMMON[] = {{TYPE, 0, 6}, {REPEAT, 6, 2}, {MMSI, 8, 30}, {0}};
static const place_t CLASS_A[] = {{STATUS, 38, 4}, {TURN, 42, 8}, MOTION(50), {RAIM, 148, 1}, {0}};
static const place_t BASE_STATION[] = {
    {YEAR, 38, 14}, DATE(52), {SECOND, 72, 6}, POSITION(78), {EPFD, 134, 4}, {RAIM, 148, 1}, {0}};
static const place_t VOYAGE[] = {
    {IMO, 40, 30},  {CALLSIGN, 70, 42}, {NAME, 112, 120},  {SHIP_TYPE, 232, 8},     SIZE(240),
    {EPFD, 270, 4}, DATE(274),          {DRAUGHT, 294, 8}, {DESTINATION, 302, 120}, {0}};
static const place_t CLASS_B[] = {MOTION(46), {RAIM, 147, 1}, {0}};
static const place_t CLASS_B_LONG[] = {MOTION(46), {NAME, 143, 120}, {SHIP_TYPE, 263, 8},
                                       SIZE(271),  {EPFD, 301, 4},   {RAIM, 305, 1},
                                       {0}};
static const place_t AID[] = {{AID_TYPE, 38, 5},      {NAME, 43, 120},
                              POSITION(163),          SIZE(219),
                              {EPFD, 249, 4},         {SECOND, 253, 6},
                              {OFF_POSITION, 259, 1}, {RAIM, 268, 1},
                              {VIRTUAL_AID, 269, 1},  {0}};
static const place_t STATIC_A[] = {{NAME, 40, 120}, {0}};
static const place_t STATIC_B[] = {
    {PART, 38, 2}, {SHIP_TYPE, 40, 8}, {CALLSIGN, 90, 42}, SIZE(132), {0}};
static const place_t STATIC_B_TENDER[] = {
    {PART, 38, 2}, {SHIP_TYPE, 40, 8}, {CALLSIGN, 90, 42}, {MOTHERSHIP, 132, 30}, {0}};

enum { SEXTETS_MAX = 180, AID_BITS = 272, TEXT_MAX = 20 + 14 };
enum { DECODED, OTHER_TYPE, MALFORMED, CORRUPT, OUTCOMES };

/* A payload. Past its end it reads as zeros. */
typedef struct {
    uint8_t sextets[SEXTETS_MAX + 8];
    size_t bits;
} payload_t;

typedef struct {
    wg_ais_syntax_t syntax;
    wg_ais_assembler_t assembler;
    wg_ais_message_t message;
    wg_buffer_t text, sender;
    uint64_t counters[WG_AIS_COUNTERS], outcomes[OUTCOMES];
} state_t;

static uint32_t bits_at(const payload_t *payload, size_t first, size_t width)
{
    uint64_t window = 0;
    for (size_t i = 0; i < 6; i++)
        window = window << 6 | payload->sextets[first / 6 + i];
    return (uint32_t)(window >> (36 - first % 6 - width) & ((UINT64_C(1) << width) - 1));
}

static bool unarmour(const wg_ais_message_t *message, payload_t *payload)
{
    size_t count = 0, fill = 0;
    for (size_t i = 0; i < message->count; i++) {
        wg_bytes_t rest = message->sentences[i], text = {0};
        for (int field = 0; field <= 5; field++)
            wg_ais_split(&rest, ',', &text);
        fill = (size_t)rest.data[0] - '0';
        for (size_t at = 0; at < text.size; at++) {
            uint8_t letter = text.data[at];
            if (count == SEXTETS_MAX || letter < '0' || letter > 'w' ||
                (letter > 'W' && letter < '`'))
                return false;
            payload->sextets[count++] = (uint8_t)(letter - (letter > 'W' ? 56 : 48));
        }
    }
    payload->bits = 6 * count - fill;
    return count && fill <= 5;
}

/* NULL for a type that is not decoded. `least` is how many bits it must have. */
static const place_t *layout_of(const payload_t *payload, size_t *least)
{
    *least = 168;
    switch (bits_at(payload, 0, 6)) {
    case 1:
    case 2:
    case 3:
        return CLASS_A;
    case 4:
        return BASE_STATION;
    case 5:
        *least = 420; /* Many transponders leave the last bits off. */
        return VOYAGE;
    case 18:
        return CLASS_B;
    case 19:
        *least = 312;
        return CLASS_B_LONG;
    case 21:
        *least = AID_BITS;
        return AID;
    case 24:
        *least = bits_at(payload, 38, 2) > 1 ? SIZE_MAX : bits_at(payload, 38, 2) ? 162 : 160;
        return !bits_at(payload, 38, 2)                   ? STATIC_A
               : bits_at(payload, 8, 30) / 10000000 == 98 ? STATIC_B_TENDER
                                                          : STATIC_B;
    default:
        return NULL;
    }
}

/* Appends six-bit text up to its first `@`; false if it met one. */
static bool read_text(const payload_t *payload, size_t first, size_t end, char *text, size_t *size)
{
    for (; first + 6 <= WG_MIN(end, payload->bits); first += 6) {
        uint32_t code = bits_at(payload, first, 6);
        if (!code)
            return false;
        text[(*size)++] = (char)(code < 32 ? code + 64 : code);
    }
    return true;
}

static wg_value_t read_number(const payload_t *payload, const place_t *place)
{
    int64_t raw = bits_at(payload, place->first, place->width);
    int64_t sign = INT64_C(1) << (place->width - 1), with_sign = (raw ^ sign) - sign;
    switch (place->field) {
    case LAT:
    case LON:
        return (wg_value_t){.f = llabs(with_sign) > (place->field == LAT ? 90 : 180) * 600000
                                     ? NAN
                                     : (double)with_sign / 600000};
    case SPEED:
    case COURSE:
        return (wg_value_t){.f = raw >= (place->field == SPEED ? 1023 : 3600) ? NAN
                                                                              : (double)raw / 10};
    case DRAUGHT:
        return (wg_value_t){.f = (double)raw / 10};
    default:
        return (wg_value_t){.i = place->field == TURN ? with_sign : raw};
    }
}

static void read_fields(const payload_t *payload, const place_t *layout, wg_value_t *values,
                        char (*texts)[TEXT_MAX])
{
    for (const place_t *place = layout; place->width; place++) {
        if (SCHEMA[place->field].type != WG_TYPE_STRING) {
            values[place->field] = read_number(payload, place);
            continue;
        }
        char *text = *texts++;
        size_t size = 0;
        if (read_text(payload, place->first, place->first + place->width, text, &size) &&
            layout == AID)
            read_text(payload, AID_BITS, AID_BITS + 6 * (TEXT_MAX - 20), text, &size);
        while (size && text[size - 1] == ' ')
            size--;
        values[place->field].bytes = wg_bytes(text, size);
    }
}

static int decode(wg_stage_t *stage, const wg_item_t *item, const wg_ais_message_t *message)
{
    payload_t payload = {0};
    size_t least;
    if (!unarmour(message, &payload))
        return MALFORMED;
    const place_t *layout = layout_of(&payload, &least);
    if (!layout || payload.bits < least)
        return layout ? MALFORMED : OTHER_TYPE;

    wg_value_t values[FIELDS] = {
        [LAT].f = NAN,     [LON].f = NAN,   [SPEED].f = NAN, [COURSE].f = NAN,
        [HEADING].u = 511, [STATUS].u = 15, [TURN].i = -128, [SECOND].u = 60};
    char texts[3][TEXT_MAX];
    read_fields(&payload, COMMON, values, texts);
    read_fields(&payload, layout, values, texts);
    values[PLACED].u = !isnan(values[LAT].f) && !isnan(values[LON].f);
    wg_item_t decoded = *item;
    decoded.values = values;
    decoded.encoded = false;
    decoded.ancestry = message->ancestry;
    decoded.taints = message->taints;
    wg_stage_emit(stage, &decoded);
    return DECODED;
}

static void process(wg_stage_t *stage, const wg_item_t *item)
{
    state_t *state = stage->state;
    state->sender.size = 0;
    wg_buffer_byte(&state->sender, (uint8_t)item->input);
    wg_buffer_append(&state->sender, item->key.data, item->key.size);
    wg_ais_hearing_t hearing = {wg_buffer_bytes(&state->sender), item->time_ns, wg_stage_now(stage),
                                item->ancestry, item->taints};
    wg_bytes_t text = wg_ais_normalise(item->payload, &state->text);
    wg_ais_sentence_t sentence;
    size_t at = 0;
    for (wg_ais_finding_t finding; (finding = wg_ais_scan(&state->syntax, text, &at, &sentence));) {
        if (finding != WG_AIS_FOUND)
            state->outcomes[finding == WG_AIS_CORRUPT ? CORRUPT : MALFORMED]++;
        else if (wg_ais_assemble(&state->assembler, &sentence, &hearing, state->counters,
                                 &state->message))
            state->outcomes[decode(stage, item, &state->message)]++;
    }
}

static wg_status_t validate(wg_setup_t *setup, const void *spec, wg_error_t *error)
{
    (void)spec;
    static const wg_key_t BY_MMSI = {1, {MMSI}, {{"mmsi", WG_TYPE_U32}}};
    if (setup->input)
        return wg_setup_fail(setup, NULL, error,
                             "it reads lines of text; the input must have no schema");
    setup->state_bytes = sizeof(state_t);
    wg_setup_step(setup)->output_key = &BY_MMSI;
    return wg_setup_output(setup, SCHEMA, FIELDS, error);
}

static void start(wg_stage_t *stage)
{
    state_t *state = stage->state;
    memset(state->syntax.talkers, 0xff, sizeof state->syntax.talkers);
    state->syntax.verify_checksum = true;
    state->assembler = (wg_ais_assembler_t){WG_SECONDS(2), {.budget_bytes = 1000000}};
}

static void save(wg_stage_t *stage)
{
    wg_ais_assembler_save(&((state_t *)stage->state)->assembler, stage);
}

static bool restore(wg_stage_t *stage, wg_bytes_t saved)
{
    return wg_ais_assembler_restore(&((state_t *)stage->state)->assembler, saved,
                                    wg_stage_now(stage));
}

static void report(wg_stage_t *stage)
{
    static const char *const NAMES[] = {"decoded", "other_type", "malformed", "bad_checksum"};
    const state_t *state = stage->state;
    for (size_t i = 0; i < OUTCOMES; i++)
        wg_stage_report(stage, NAMES[i], (double)state->outcomes[i]);
    for (size_t i = WG_AIS_GROUPS_CONFLICTED; i <= WG_AIS_GROUPS_EVICTED; i++)
        wg_stage_report(stage, wg_ais_counter_names[i], (double)state->counters[i]);
}

static void stop(wg_stage_t *stage)
{
    state_t *state = stage->state;
    wg_ais_assembler_clear(&state->assembler);
    wg_buffer_free(&state->text);
    wg_buffer_free(&state->sender);
}

const wg_operator_t wg_ais_decode_operator = {
    WG_OPERATOR_ABI, "ais_decode",       .validate = validate, .start = start, .process = process,
    .save = save,    .restore = restore, .report = report,     .stop = stop,
};
