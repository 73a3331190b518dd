#include "node/devices/formats/nmea.h"

#include <ctype.h>
#include <math.h>
#include <time.h>

#include "core/base/loop.h"

enum { CELLS_MAX = 24 };

const char *const wg_nmea_names[] = {"GGA", "RMC", "VTG", NULL};

static const wg_field_t GGA[] = {{"time_of_day", WG_TYPE_F64}, {"latitude", WG_TYPE_F64},
                                 {"longitude", WG_TYPE_F64},   {"quality", WG_TYPE_U32},
                                 {"satellites", WG_TYPE_U32},  {"hdop", WG_TYPE_F32},
                                 {"altitude", WG_TYPE_F32}};
static const wg_field_t RMC[] = {{"time", WG_TYPE_F64},     {"valid", WG_TYPE_BOOL},
                                 {"latitude", WG_TYPE_F64}, {"longitude", WG_TYPE_F64},
                                 {"knots", WG_TYPE_F32},    {"course", WG_TYPE_F32}};
static const wg_field_t VTG[] = {{"course", WG_TYPE_F32},
                                 {"magnetic_course", WG_TYPE_F32},
                                 {"knots", WG_TYPE_F32},
                                 {"kmh", WG_TYPE_F32}};

typedef struct {
    wg_bytes_t cells[CELLS_MAX];
    size_t count;
    bool bad;
} sentence_t;

wg_schema_t *wg_nmea_schema(wg_nmea_kind_t kind)
{
    static const wg_field_t *const FIELDS[] = {GGA, RMC, VTG};
    static const size_t COUNTS[] = {WG_COUNT(GGA), WG_COUNT(RMC), WG_COUNT(VTG)};
    wg_schema_t *schema = NULL;
    WG_ASSERT(wg_schema_create(wg_nmea_names[kind], 1, FIELDS[kind], COUNTS[kind], &schema, NULL) ==
              WG_OK);
    return schema;
}

bool wg_nmea_is_sentence(wg_bytes_t text)
{
    if (text.size < 6 || (text.data[0] != '$' && text.data[0] != '!') ||
        text.data[text.size - 3] != '*')
        return false;
    uint8_t sum = 0;
    for (size_t i = 1; i < text.size - 3; i++)
        sum ^= text.data[i];
    static const char DIGITS[] = "0123456789ABCDEF";
    return toupper(text.data[text.size - 2]) == DIGITS[sum >> 4] &&
           toupper(text.data[text.size - 1]) == DIGITS[sum & 15];
}

static void split(wg_bytes_t body, sentence_t *sentence)
{
    const uint8_t *start = body.data, *end = body.data + body.size;
    for (const uint8_t *at = start; at <= end && sentence->count < CELLS_MAX; at++) {
        if (at == end || *at == ',') {
            sentence->cells[sentence->count++] = wg_bytes(start, (size_t)(at - start));
            start = at + 1;
        }
    }
}

static double number(sentence_t *sentence, size_t index)
{
    wg_value_t value;
    if (!sentence->cells[index].size)
        return NAN;
    if (wg_value_parse(WG_TYPE_F64, sentence->cells[index], &value, NULL) == WG_OK &&
        isfinite(value.f))
        return value.f;
    sentence->bad = true;
    return NAN;
}

static uint64_t count(sentence_t *sentence, size_t index)
{
    wg_value_t value = {0};
    if (sentence->cells[index].size &&
        wg_value_parse(WG_TYPE_U32, sentence->cells[index], &value, NULL) != WG_OK)
        sentence->bad = true;
    return value.u;
}

static int letter(const sentence_t *sentence, size_t index)
{
    return sentence->cells[index].size == 1 ? toupper(*sentence->cells[index].data) : 0;
}

/* Degrees and minutes run together, then one of the two `sides`, positive first. */
static double angle(sentence_t *sentence, size_t index, const char sides[2], double limit)
{
    double written = number(sentence, index);
    if (isnan(written))
        return NAN;
    double minutes = fmod(written, 100), degrees = (written - minutes) / 100 + minutes / 60;
    int side = letter(sentence, index + 1);
    sentence->bad |=
        written < 0 || minutes >= 60 || degrees > limit || (side != sides[0] && side != sides[1]);
    return side == sides[0] ? degrees : -degrees;
}

static double time_of_day(sentence_t *sentence, size_t index)
{
    double written = number(sentence, index);
    double hours = floor(written / 10000), minutes = fmod(floor(written / 100), 100);
    double seconds = round(fmod(written, 100) * 1e6) / 1e6;
    sentence->bad |= written < 0 || hours > 23 || minutes > 59 || seconds >= 61;
    return hours * 3600 + minutes * 60 + seconds;
}

/* Two digits of the year stand for 1980 to 2079. */
static double midnight(sentence_t *sentence, size_t index)
{
    if (!sentence->cells[index].size)
        return NAN;
    int written = (int)(count(sentence, index) % 1000000), year = written % 100,
        month = written / 100 % 100;
    struct tm date = {
        .tm_mday = written / 10000, .tm_mon = month - 1, .tm_year = year < 80 ? year + 100 : year};
    double seconds = (double)timegm(&date);
    return date.tm_mon == month - 1 ? seconds : NAN; /* Receivers without a fix send 000000. */
}

static void decode_rmc(sentence_t *sentence, wg_value_t *values, int64_t *utc_ns)
{
    double day = midnight(sentence, 9), time = time_of_day(sentence, 1);
    values[0].f = day + time;
    values[1].u = letter(sentence, 2) == 'A';
    values[2].f = angle(sentence, 3, "NS", 90);
    values[3].f = angle(sentence, 5, "EW", 180);
    values[4].f = number(sentence, 7);
    values[5].f = number(sentence, 8);
    if (values[1].u && !isnan(day + time) && !sentence->bad)
        *utc_ns = WG_SECONDS(day) + llround(time * 1e9);
}

bool wg_nmea_decode(wg_nmea_kind_t kind, wg_bytes_t text, wg_value_t *values, int64_t *utc_ns)
{
    static const size_t LEAST_CELLS[] = {10, 10, 8};
    *utc_ns = WG_NO_TIME;
    /* A `P` begins a maker's own sentence, such as Garmin's $PGRMC. */
    if (text.size < 10 || text.data[1] == 'P' ||
        memcmp(text.data + 3, wg_nmea_names[kind], 3) != 0 || text.data[6] != ',' ||
        !wg_nmea_is_sentence(text))
        return false;
    sentence_t sentence = {0};
    split(wg_bytes(text.data, text.size - 3), &sentence);
    if (sentence.count < LEAST_CELLS[kind])
        return false;
    if (kind == WG_NMEA_GGA) {
        values[0].f = time_of_day(&sentence, 1);
        values[1].f = angle(&sentence, 2, "NS", 90);
        values[2].f = angle(&sentence, 4, "EW", 180);
        values[3].u = count(&sentence, 6);
        values[4].u = count(&sentence, 7);
        values[5].f = number(&sentence, 8);
        values[6].f = number(&sentence, 9);
    } else if (kind == WG_NMEA_RMC) {
        decode_rmc(&sentence, values, utc_ns);
    } else {
        for (size_t i = 0; i < WG_COUNT(VTG); i++)
            values[i].f = number(&sentence, 1 + 2 * i);
    }
    return !sentence.bad;
}
