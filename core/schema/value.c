/* Types and values as text. */
#include <errno.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <strings.h>

#include "core/base/loop.h"
#include "core/schema/schema.h"

enum { NUMBER_TEXT_MAX = 400, QUOTED_MAX = 40 };

static const char *const type_names[] = {"unknown", "bool", "i32", "i64",    "u32",
                                         "u64",     "f32",  "f64", "string", "bytes"};

const char *wg_type_name(wg_type_t type)
{
    return type_names[(size_t)type < WG_COUNT(type_names) ? type : 0];
}

wg_type_t wg_type_find(const char *name)
{
    for (size_t type = WG_TYPE_BOOL; type < WG_COUNT(type_names); type++)
        if (strcmp(name, type_names[type]) == 0)
            return (wg_type_t)type;
    return 0;
}

static wg_status_t parse_bool(const char *text, wg_value_t *value, wg_error_t *error)
{
    value->u = strcasecmp(text, "true") == 0 || strcmp(text, "1") == 0;
    if (value->u || strcasecmp(text, "false") == 0 || strcmp(text, "0") == 0)
        return WG_OK;
    return wg_fail(error, WG_INVALID, "'%.*s' is neither true nor false", QUOTED_MAX, text);
}

static wg_status_t out_of_range(wg_type_t type, const char *text, wg_error_t *error)
{
    return wg_fail(error, WG_INVALID, "%.*s is outside the range of %s", QUOTED_MAX, text,
                   wg_type_name(type));
}

static wg_status_t parse_integer(wg_type_t type, const char *text, wg_value_t *value,
                                 wg_error_t *error)
{
    bool negative = text[0] == '-';
    const char *digits = text + (negative || text[0] == '+');
    if (!digits[0] || digits[strspn(digits, "0123456789")])
        return wg_fail(error, WG_INVALID, "'%.*s' is not a whole number", QUOTED_MAX, text);

    errno = 0;
    uint64_t magnitude = strtoull(digits, NULL, 10);
    uint64_t limit = type == WG_TYPE_I32   ? (uint64_t)INT32_MAX + negative
                     : type == WG_TYPE_I64 ? (uint64_t)INT64_MAX + negative
                     : negative            ? 0
                     : type == WG_TYPE_U32 ? UINT32_MAX
                                           : UINT64_MAX;
    if (errno || magnitude > limit)
        return out_of_range(type, text, error);
    value->u = negative ? 0 - magnitude : magnitude;
    return WG_OK;
}

static wg_status_t parse_float(wg_type_t type, const char *text, wg_value_t *value,
                               wg_error_t *error)
{
    char *end;
    errno = 0;
    value->f = type == WG_TYPE_F32 ? strtof(text, &end) : strtod(text, &end);
    /* strtod also takes leading space, hexadecimal and nan(...). */
    if (end == text || *end || strpbrk(text, " \t\r\n\v\fxX("))
        return wg_fail(error, WG_INVALID, "'%.*s' is not a number", QUOTED_MAX, text);
    return errno == ERANGE && isinf(value->f) ? out_of_range(type, text, error) : WG_OK;
}

wg_status_t wg_value_parse(wg_type_t type, wg_bytes_t text, wg_value_t *value, wg_error_t *error)
{
    *value = (wg_value_t){0};
    if (type == WG_TYPE_STRING || type == WG_TYPE_BYTES) {
        value->bytes = text;
        return WG_OK;
    }
    if (!text.size)
        return wg_fail(error, WG_INVALID, "an empty value is not of type %s", wg_type_name(type));
    if (text.size >= NUMBER_TEXT_MAX || memchr(text.data, 0, text.size))
        return wg_fail(error, WG_INVALID, "these %zu bytes are not of type %s", text.size,
                       wg_type_name(type));

    char copy[NUMBER_TEXT_MAX];
    memcpy(copy, text.data, text.size);
    copy[text.size] = 0;
    if (type == WG_TYPE_BOOL)
        return parse_bool(copy, value, error);
    if (type == WG_TYPE_F32 || type == WG_TYPE_F64)
        return parse_float(type, copy, value, error);
    return parse_integer(type, copy, value, error);
}

wg_status_t wg_values_check(const wg_schema_t *schema, const wg_value_t *values, wg_error_t *error)
{
    for (size_t i = 0; i < schema->count; i++) {
        wg_type_t type = schema->fields[i].type;
        wg_value_t value = values[i];
        if ((type == WG_TYPE_I32 && (value.i < INT32_MIN || value.i > INT32_MAX)) ||
            (type == WG_TYPE_U32 && value.u > UINT32_MAX) ||
            (type == WG_TYPE_F32 && isfinite(value.f) && isinf((float)value.f)))
            return wg_fail(error, WG_INVALID, "field %s: %.15g is outside the range of %s",
                           schema->fields[i].name, wg_value_number(type, value),
                           wg_type_name(type));
    }
    return WG_OK;
}

/* %g drops trailing zeros, so the digits that a type always keeps are the place to start. */
static void format_float(double number, bool narrow, wg_buffer_t *out)
{
    char text[32] = "nan";
    if (narrow)
        number = (float)number;
    int most = narrow ? FLT_DECIMAL_DIG : DBL_DECIMAL_DIG;
    for (int digits = narrow ? FLT_DIG : DBL_DIG; digits <= most && !isnan(number); digits++) {
        snprintf(text, sizeof text, "%.*g", digits, number);
        if ((narrow ? strtof(text, NULL) : strtod(text, NULL)) == number)
            break;
    }
    wg_buffer_append(out, text, strlen(text));
}

/* Whole numbers are the usual key, and printf would cost more than the rest of a record. */
static void format_whole(bool negative, uint64_t magnitude, wg_buffer_t *out)
{
    char text[21], *first = text + sizeof text;
    do {
        *--first = (char)('0' + magnitude % 10);
    } while (magnitude /= 10);
    if (negative)
        *--first = '-';
    wg_buffer_append(out, first, (size_t)(text + sizeof text - first));
}

void wg_value_format(wg_type_t type, wg_value_t value, wg_buffer_t *out)
{
    switch (type) {
    case WG_TYPE_BOOL:
        wg_buffer_printf(out, "%s", value.u ? "true" : "false");
        break;
    case WG_TYPE_I32:
    case WG_TYPE_I64:
        format_whole(value.i < 0, value.i < 0 ? 0 - value.u : value.u, out);
        break;
    case WG_TYPE_U32:
    case WG_TYPE_U64:
        format_whole(false, value.u, out);
        break;
    case WG_TYPE_F32:
    case WG_TYPE_F64:
        format_float(value.f, type == WG_TYPE_F32, out);
        break;
    default:
        wg_buffer_append(out, value.bytes.data, value.bytes.size);
    }
}

double wg_value_number(wg_type_t type, wg_value_t value)
{
    if (type == WG_TYPE_F32 || type == WG_TYPE_F64)
        return value.f;
    return type == WG_TYPE_I32 || type == WG_TYPE_I64 ? (double)value.i : (double)value.u;
}

/* A float stands for the shortest decimal that gives it. 1750000000.1 is stored as 95 ns less, and
 * would fall in the window before its own. */
static int64_t as_written(int64_t ns, double number, double epsilon, int64_t unit_ns)
{
    if (fabs((double)ns) * epsilon <= 1)
        return ns;
    double spacing_ns = ldexp(epsilon, ilogb(number)) * (double)unit_ns;
    int64_t step_ns = 1;
    while ((double)step_ns < spacing_ns)
        step_ns *= 10;
    int64_t round_ns = (ns + (ns < 0 ? -step_ns : step_ns) / 2) / step_ns * step_ns;
    return (double)(2 * llabs(round_ns - ns)) <= spacing_ns + 1 ? round_ns : ns;
}

int64_t wg_value_time(wg_type_t type, wg_value_t value, int64_t unit_ns)
{
    int64_t ns;
    if (type == WG_TYPE_I32 || type == WG_TYPE_I64)
        return __builtin_mul_overflow(value.i, unit_ns, &ns) ? WG_NO_TIME : ns;
    if (type == WG_TYPE_U32 || type == WG_TYPE_U64)
        return __builtin_mul_overflow(value.u, unit_ns, &ns) ? WG_NO_TIME : ns;
    if (type != WG_TYPE_F32 && type != WG_TYPE_F64)
        return WG_NO_TIME;
    /* In two parts, because a double cannot hold today's date in nanoseconds. */
    double whole = floor(value.f);
    if (!(fabs(value.f * (double)unit_ns) < 9e18))
        return WG_NO_TIME;
    ns = (int64_t)whole * unit_ns + llround((value.f - whole) * (double)unit_ns);
    return as_written(ns, value.f, type == WG_TYPE_F32 ? FLT_EPSILON : DBL_EPSILON, unit_ns);
}
