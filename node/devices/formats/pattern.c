#include "node/devices/formats/pattern.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>

#include "core/base/text.h"
#include "node/format/csv.h"

enum { NO_FIELD = -1, SKIPPED = -2, ID = -3, TEXT_MAX_BYTES = 1024 };

/* Literal text, and the field after it. Only the last part has none. */
typedef struct {
    wg_bytes_t literal;
    int field;
    enum { AS_IS, HEXADECIMAL, WHOLE, DECIMALS } style;
    int decimals;
} part_t;

struct wg_pattern {
    const wg_schema_t *schema;
    size_t count;
    part_t parts[];
};

static wg_type_t type_of(const wg_pattern_t *pattern, const part_t *part)
{
    return part->field >= 0    ? pattern->schema->fields[part->field].type
           : part->field == ID ? WG_TYPE_U32
                               : WG_TYPE_BYTES;
}

static wg_status_t compile_style(const char *style, wg_type_t type, part_t *part, wg_error_t *error)
{
    bool is_float = type == WG_TYPE_F32 || type == WG_TYPE_F64;
    if (strcmp(style, "x") == 0 && (type == WG_TYPE_U32 || type == WG_TYPE_U64)) {
        part->style = HEXADECIMAL;
    } else if (strcmp(style, "d") == 0 && type == WG_TYPE_BOOL) {
        part->style = WHOLE;
    } else if (style[0] == '.' && isdigit((uint8_t)style[1]) && !style[2] && is_float) {
        part->style = DECIMALS;
        part->decimals = style[1] - '0';
    } else {
        return wg_fail(error, WG_INVALID,
                       "':%s' does not suit a field of type %s; there is :x for unsigned numbers, "
                       ":.2 for floats and :d for bools",
                       style, wg_type_name(type));
    }
    return WG_OK;
}

static wg_status_t compile_field(const wg_pattern_t *pattern, char *name, wg_pattern_use_t use,
                                 part_t *part, wg_error_t *error)
{
    char *style = strchr(name, ':');
    if (style)
        *style++ = 0;
    if (strcmp(name, "@id") == 0)
        part->field = ID;
    else if (!*name && use == WG_PATTERN_MATCH)
        part->field = SKIPPED;
    else if (!pattern->schema)
        return wg_fail(error, WG_INVALID, "{%.48s} needs a 'schema' that has that field", name);
    else if ((part->field = wg_schema_find(pattern->schema, name)) < 0)
        return wg_fail(error, WG_INVALID, "%s has no field '%.48s'; write {{ for a plain brace",
                       pattern->schema->name, name);
    return style ? compile_style(style, type_of(pattern, part), part, error) : WG_OK;
}

wg_status_t wg_pattern_compile(wg_arena_t *arena, wg_bytes_t text, const wg_schema_t *schema,
                               wg_pattern_use_t use, const wg_pattern_t **out, wg_error_t *error)
{
    if (use == WG_PATTERN_MATCH)
        text = wg_trim(text);
    if (!text.size || text.size > TEXT_MAX_BYTES)
        return wg_fail(error, WG_INVALID, "a pattern has 1 to %d bytes", TEXT_MAX_BYTES);
    wg_pattern_t *pattern =
        wg_arena_alloc(arena, sizeof *pattern + (text.size / 2 + 1) * sizeof(part_t));
    pattern->schema = schema;
    uint8_t *literal = wg_arena_alloc(arena, text.size);
    part_t *part = pattern->parts;
    *part = (part_t){.literal.data = literal, .field = NO_FIELD};
    for (const uint8_t *at = text.data, *end = at + text.size; at < end;) {
        bool doubled = (*at == '{' || *at == '}') && at + 1 < end && at[1] == *at;
        if (*at != '{' || doubled) {
            *literal++ = *at;
            part->literal.size++;
            at += 1 + doubled;
            continue;
        }
        const uint8_t *close = memchr(at, '}', (size_t)(end - at));
        if (!close)
            return wg_fail(error, WG_INVALID, "a brace is not closed; write {{ for a plain one");
        if (use == WG_PATTERN_MATCH && part != pattern->parts && !part->literal.size)
            return wg_fail(error, WG_INVALID, "two fields need some text between them");
        WG_TRY(compile_field(pattern, wg_arena_copy(arena, at + 1, (size_t)(close - at - 1)), use,
                             part, error));
        *++part = (part_t){.literal.data = literal, .field = NO_FIELD};
        at = close + 1;
    }
    pattern->count = (size_t)(part - pattern->parts) + 1;
    *out = pattern;
    return WG_OK;
}

static bool has_field(const wg_pattern_t *pattern, int field)
{
    for (size_t i = 0; i < pattern->count; i++) {
        if (pattern->parts[i].field == field)
            return true;
    }
    return false;
}

const char *wg_pattern_omitted(const wg_pattern_t *pattern)
{
    for (size_t i = 0; pattern->schema && i < pattern->schema->count; i++) {
        if (!has_field(pattern, (int)i))
            return pattern->schema->fields[i].name;
    }
    return NULL;
}

bool wg_pattern_has_id(const wg_pattern_t *pattern)
{
    return has_field(pattern, ID);
}

static bool parse_hexadecimal(wg_type_t type, wg_bytes_t text, wg_value_t *value)
{
    value->u = 0;
    for (size_t i = 0; i < text.size; i++) {
        int digit = tolower(text.data[i]);
        if (!isxdigit(digit))
            return false;
        value->u = value->u << 4 | (uint64_t)(digit <= '9' ? digit - '0' : digit - 'a' + 10);
    }
    return text.size > 0 && text.size <= (type == WG_TYPE_U32 ? 8 : 16);
}

static bool take_value(const wg_pattern_t *pattern, const part_t *part, wg_bytes_t text,
                       wg_value_t *values, uint32_t *id)
{
    wg_type_t type = type_of(pattern, part);
    wg_value_t value;
    if (type < WG_TYPE_STRING)
        text = wg_trim(text);
    if (part->style == HEXADECIMAL ? !parse_hexadecimal(type, text, &value)
                                   : wg_value_parse(type, text, &value, NULL) != WG_OK)
        return false;
    if (part->field >= 0)
        values[part->field] = value;
    else if (part->field == ID && id)
        *id = (uint32_t)value.u;
    return true;
}

bool wg_pattern_match(const wg_pattern_t *pattern, wg_bytes_t line, wg_value_t *values,
                      uint32_t *id)
{
    line = wg_trim(line);
    for (const part_t *part = pattern->parts;; part++) {
        size_t size = part->literal.size;
        if (line.size < size || !wg_bytes_equal(wg_bytes(line.data, size), part->literal))
            return false;
        line = wg_bytes(line.data + size, line.size - size);
        if (part->field == NO_FIELD)
            return line.size == 0;
        /* Padding before a number is not the space that ends it. */
        while (type_of(pattern, part) < WG_TYPE_STRING && line.size && *line.data == ' ')
            line = wg_bytes(line.data + 1, line.size - 1);
        wg_bytes_t next = part[1].literal;
        const uint8_t *end =
            next.size ? memmem(line.data, line.size, next.data, next.size) : line.data + line.size;
        if (!end ||
            !take_value(pattern, part, wg_bytes(line.data, (size_t)(end - line.data)), values, id))
            return false;
        line = wg_bytes(end, line.size - (size_t)(end - line.data));
    }
}

/* Whether the text holds a control character, or punctuation that the pattern itself uses. */
static bool could_mislead(const wg_pattern_t *pattern, wg_bytes_t text)
{
    for (size_t i = 0; i < text.size; i++) {
        uint8_t byte = text.data[i];
        for (size_t j = 0; j < pattern->count && ispunct(byte); j++) {
            if (memchr(pattern->parts[j].literal.data, byte, pattern->parts[j].literal.size))
                return true;
        }
        if (iscntrl(byte))
            return true;
    }
    return false;
}

wg_status_t wg_pattern_fill(const wg_pattern_t *pattern, const wg_value_t *values, uint32_t id,
                            wg_buffer_t *out, wg_error_t *error)
{
    for (const part_t *part = pattern->parts;; part++) {
        wg_buffer_append(out, part->literal.data, part->literal.size);
        if (part->field == NO_FIELD)
            return WG_OK;
        wg_type_t type = type_of(pattern, part);
        wg_value_t value = part->field == ID ? (wg_value_t){.u = id} : values[part->field];
        if (type == WG_TYPE_STRING && could_mislead(pattern, value.bytes))
            return wg_fail(error, WG_INVALID,
                           "'%s' holds a control character, or a separator of the command",
                           pattern->schema->fields[part->field].name);
        if (part->style == DECIMALS)
            wg_buffer_printf(out, "%.*f", part->decimals, value.f);
        else if (part->style != AS_IS)
            wg_buffer_printf(out, "%" PRIX64, value.u);
        else
            wg_value_format(type, value, out);
    }
}
