#include "node/format/moment.h"

#include <ctype.h>
#include <strings.h>
#include <time.h>

#include "core/base/loop.h"

enum { FIRST_YEAR = 1970, LAST_YEAR = 2200 };

/* Reads exactly two or four digits after one of `marks`, which may be empty. */
static bool take(const char **at, const char *marks, int digits, int *number)
{
    const char *text = *at;
    if (*marks && (!*text || !strchr(marks, *text++)))
        return false;
    int value = 0;
    for (int i = 0; i < digits; i++, text++) {
        if (!isdigit((unsigned char)*text))
            return false;
        value = value * 10 + *text - '0';
    }
    *number = value;
    *at = text;
    return true;
}

static bool take_zone(const char **at, int64_t *offset_s)
{
    if (**at == ' ' && (*at)[1])
        ++*at;
    int sign = **at == '-' ? -1 : 1, hours = 0, minutes = 0;
    if (strcasecmp(*at, "Z") == 0 || strcasecmp(*at, "UTC") == 0)
        *at += strlen(*at);
    else if (take(at, "+-", 2, &hours) && !take(at, ":", 2, &minutes))
        take(at, "", 2, &minutes);
    *offset_s = sign * (hours * 3600 + minutes * 60);
    return hours < 24 && minutes < 60;
}

static bool parse_date(const char *at, int64_t *utc_ns)
{
    struct tm date = {0};
    int64_t fraction_ns = 0, offset_s = 0;
    if (!take(&at, "", 4, &date.tm_year) || !take(&at, "-", 2, &date.tm_mon) ||
        !take(&at, "-", 2, &date.tm_mday) || date.tm_year < FIRST_YEAR || date.tm_year > LAST_YEAR)
        return false;
    if (take(&at, "Tt ", 2, &date.tm_hour)) {
        if (!take(&at, ":", 2, &date.tm_min))
            return false;
        if (take(&at, ":", 2, &date.tm_sec) && (*at == '.' || *at == ',')) {
            for (int64_t unit = WG_MS(100); isdigit((unsigned char)*++at); unit /= 10)
                fraction_ns += (*at - '0') * unit;
        }
        if (!take_zone(&at, &offset_s))
            return false;
    }
    date.tm_year -= 1900;
    date.tm_mon--;
    struct tm typed = date;
    *utc_ns = WG_SECONDS(timegm(&date) - offset_s) + fraction_ns;
    /* timegm carries over what is out of range, such as 30 February. */
    return !*at && date.tm_mday == typed.tm_mday && date.tm_mon == typed.tm_mon &&
           date.tm_min == typed.tm_min;
}

wg_status_t wg_moment_parse(const char *text, int64_t now_utc_ns, int64_t *utc_ns,
                            wg_error_t *error)
{
    int64_t ago_ns;
    if (parse_date(text, utc_ns))
        return WG_OK;
    int year;
    const char *at = text;
    if (take(&at, "", 4, &year) && *at == '-' && (year < FIRST_YEAR || year > LAST_YEAR))
        return wg_fail(error, WG_INVALID, "the year of '%.40s' is not from %d to %d", text,
                       FIRST_YEAR, LAST_YEAR);
    if (wg_duration_parse(text, &ago_ns, NULL) != WG_OK)
        return wg_fail(error, WG_INVALID,
                       "'%.40s' is neither a duration such as 1h nor a date such as "
                       "2025-06-01T14:30Z",
                       text);
    if (now_utc_ns == WG_NO_TIME)
        return wg_fail(error, WG_INVALID, "the clock of this host is not set; give a date");
    *utc_ns = now_utc_ns - ago_ns;
    return WG_OK;
}
