#include "core/base/text.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>
#include <time.h>

typedef struct {
    const char *name;
    double scale;
} unit_t;

static const unit_t DURATIONS[] = {
    {"ns", 1},     {"us", 1e3},   {"ms", 1e6},    {"s", 1e9},      {"m", 6e10},
    {"min", 6e10}, {"h", 3.6e12}, {"d", 8.64e13}, {"w", 6.048e14}, {0}};
static const unit_t SIZES[] = {{"", 1},      {"B", 1},        {"kB", 1e3}, {"KiB", 0x1p10},
                               {"MB", 1e6},  {"MiB", 0x1p20}, {"GB", 1e9}, {"GiB", 0x1p30},
                               {"TB", 1e12}, {"TiB", 0x1p40}, {0}};

void wg_text_copy(char *to, size_t capacity, const char *text)
{
    size_t length = strnlen(text, capacity - 1);
    memmove(to, text, length);
    memset(to + length, 0, capacity - length);
}

static bool parse_quantity(const char *text, const unit_t *units, uint64_t *out)
{
    char *end;
    double number = strtod(text, &end);
    if (end == text || (size_t)(end - text) != strspn(text, "0123456789."))
        return false;
    end += strspn(end, " ");
    if (number == 0 && !*end) {
        *out = 0;
        return true;
    }
    for (; units->name; units++) {
        if (strcasecmp(end, units->name) == 0 && number * units->scale < 0x1p62) {
            *out = (uint64_t)(number * units->scale + 0.5);
            return true;
        }
    }
    return false;
}

wg_status_t wg_duration_parse(const char *text, int64_t *ns, wg_error_t *error)
{
    uint64_t value;
    if (!parse_quantity(text, DURATIONS, &value))
        return wg_fail(error, WG_INVALID,
                       "'%.40s' is not a duration; write a number and a unit, such as 250ms, 10s, "
                       "5m, 2h or 30d",
                       text);
    *ns = (int64_t)value;
    return WG_OK;
}

wg_status_t wg_size_parse(const char *text, uint64_t *bytes, wg_error_t *error)
{
    if (!parse_quantity(text, SIZES, bytes))
        return wg_fail(error, WG_INVALID,
                       "'%.40s' is not a size; write a number and a unit, such as 64kB, 200MB or "
                       "1GiB",
                       text);
    return WG_OK;
}

static wg_short_text_t quantity_text(double value, const unit_t *units, size_t count)
{
    size_t i = 0;
    while (i + 1 < count && (value < 0 ? -value : value) >= units[i + 1].scale)
        i++;
    wg_short_text_t out;
    snprintf(out.text, sizeof out.text, "%.4g%s", value / units[i].scale, units[i].name);
    return out;
}

wg_short_text_t wg_duration_text(int64_t ns)
{
    static const unit_t units[] = {{"ns", 1},   {"us", 1e3},   {"ms", 1e6},   {"s", 1e9},
                                   {"m", 6e10}, {"h", 3.6e12}, {"d", 8.64e13}};
    return ns ? quantity_text((double)ns, units, WG_COUNT(units)) : (wg_short_text_t){"0s"};
}

wg_short_text_t wg_size_text(uint64_t bytes)
{
    static const unit_t units[] = {{"B", 1}, {"kB", 1e3}, {"MB", 1e6}, {"GB", 1e9}, {"TB", 1e12}};
    return quantity_text((double)bytes, units, WG_COUNT(units));
}

wg_short_text_t wg_limit_text(uint64_t bytes)
{
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB"};
    size_t unit = 0;
    for (; bytes && bytes % 1024 == 0 && unit + 1 < WG_COUNT(units); unit++)
        bytes /= 1024;
    wg_short_text_t out;
    snprintf(out.text, sizeof out.text, "%llu %s", (unsigned long long)bytes, units[unit]);
    return out;
}

wg_bytes_t wg_text_abridge(wg_buffer_t *text, size_t most_bytes)
{
    enum { HASH_DIGITS = 16 };
    if (text->size > most_bytes) {
        uint64_t hash = wg_hash(wg_buffer_bytes(text));
        text->size = most_bytes - HASH_DIGITS;
        while (text->size && (text->data[text->size] & 0xc0) == 0x80) /* Within a character. */
            text->size--;
        wg_buffer_printf(text, "%016llx", (unsigned long long)hash);
    }
    return wg_buffer_bytes(text);
}

wg_short_text_t wg_utc_text(int64_t utc_ns)
{
    int64_t ms = utc_ns / WG_MS(1) - (utc_ns % WG_MS(1) < 0);
    int fraction = (int)((ms % 1000 + 1000) % 1000);
    time_t seconds = (time_t)((ms - fraction) / 1000);
    struct tm parts;
    gmtime_r(&seconds, &parts);
    wg_short_text_t out;
    size_t length = strftime(out.text, sizeof out.text, "%Y-%m-%dT%H:%M:%S", &parts);
    snprintf(out.text + length, sizeof out.text - length, ".%03dZ", fraction);
    return out;
}

enum { COMPARED_MAX = 255 };

static size_t edit_distance(const char *a, const char *b)
{
    size_t a_size = strnlen(a, COMPARED_MAX), b_size = strnlen(b, COMPARED_MAX);
    size_t row[COMPARED_MAX + 1];
    for (size_t j = 0; j <= b_size; j++)
        row[j] = j;
    for (size_t i = 1; i <= a_size; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= b_size; j++) {
            size_t swap = diagonal + (tolower((uint8_t)a[i - 1]) != tolower((uint8_t)b[j - 1]));
            diagonal = row[j];
            row[j] = WG_MIN(swap, WG_MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[b_size];
}

void wg_suggestion_offer(wg_suggestion_t *suggestion, const char *name)
{
    size_t distance = edit_distance(suggestion->typed, name);
    size_t size = strlen(suggestion->typed);
    /* One letter is as near to any other. */
    size_t allowed = size > 1 ? WG_MIN(4, (size + 4) / 4) : 0;
    if (distance <= allowed && (!suggestion->nearest || distance < suggestion->distance)) {
        suggestion->nearest = name;
        suggestion->distance = distance;
    }
}
