/* From libyaml's events to the tree. */
#include <yaml.h>

#include "core/base/map.h"
#include "node/config/yaml_document.h"

typedef struct {
    yaml_parser_t parser;
    yaml_event_t event; /* The current one. */
    wg_bytes_t text;
    wg_yaml_t *root;
    wg_error_t *error;
} reader_t;

static wg_position_t position_of(yaml_mark_t mark)
{
    return (wg_position_t){(uint32_t)mark.line + 1, (uint32_t)mark.column + 1};
}

static wg_status_t fail_at(const reader_t *reader, wg_position_t at, const char *cause,
                           const char *remedy)
{
    wg_yaml_t place = {.at = at, .document = reader->root->document};
    return wg_yaml_fail(&place, reader->error, "%s%s%s", cause, *remedy ? "; " : "", remedy);
}

static wg_status_t fail(const reader_t *reader, const char *cause, const char *remedy)
{
    return fail_at(reader, position_of(reader->event.start_mark), cause, remedy);
}

static wg_position_t position_of_byte(wg_bytes_t text, size_t offset)
{
    wg_position_t at = {1, 1};
    for (size_t i = 0; i < offset && i < text.size; i++)
        at = text.data[i] == '\n' ? (wg_position_t){at.line + 1, 1}
                                  : (wg_position_t){at.line, at.column + 1};
    return at;
}

/* What copying from a page or a chat leaves behind, or "". */
static const char *remedy_for_pasting(wg_bytes_t text)
{
    if (memmem(text.data, text.size, "```", 3))
        return "remove the ``` lines around the text";
    return memmem(text.data, text.size, "\xc2\xa0", 2)
               ? "the file has no-break spaces; retype them as plain ones"
               : "";
}

static wg_status_t explain_syntax(const reader_t *reader)
{
    static const struct {
        const char *problem, *remedy;
    } REMEDIES[] = {
        {"tab character", "indent with spaces"},
        {"cannot start any token", "indent with spaces, and quote text that begins with a symbol"},
        {"mapping values are not allowed", "check the indentation, and quote text that holds ': '"},
        {"expected ',' or", "close the bracket, and quote text that holds braces or commas"},
        {"expected key",
         "check the indentation, and quote text that begins with a brace or a quotation mark"},
        {"expected ':'", "write 'key: value', with a space after the colon"},
        {"unknown escape", "double the backslash, or use single quotes"},
        {"unexpected end of stream", "close the quotation mark"},
        {"alphabetic or numeric", "quote text that begins with '*' or '&'"},
    };
    const yaml_parser_t *parser = &reader->parser;
    const char *problem = parser->problem ? parser->problem : "this is not YAML";
    if (parser->error == YAML_READER_ERROR)
        return fail_at(reader, position_of_byte(reader->text, parser->problem_offset), problem,
                       "save the file as UTF-8 text");
    const char *remedy = remedy_for_pasting(reader->text);
    for (size_t i = 0; i < WG_COUNT(REMEDIES) && !*remedy; i++) {
        if (strstr(problem, REMEDIES[i].problem))
            remedy = REMEDIES[i].remedy;
    }
    /* The end of the file says nothing of where an unclosed quotation began. */
    bool unclosed = strstr(problem, "end of stream") || strstr(problem, "expected ':'");
    return fail_at(reader, position_of(unclosed ? parser->context_mark : parser->problem_mark),
                   problem, remedy);
}

static wg_status_t advance(reader_t *reader)
{
    yaml_event_delete(&reader->event);
    return yaml_parser_parse(&reader->parser, &reader->event) ? WG_OK : explain_syntax(reader);
}

static wg_status_t read_value(reader_t *reader, wg_yaml_t *value, int depth);

static void read_scalar(const yaml_event_t *event, wg_yaml_t *value)
{
    const char *text = (const char *)event->data.scalar.value;
    value->quoted = event->data.scalar.style != YAML_PLAIN_SCALAR_STYLE;
    if (!value->quoted && (!*text || strcmp(text, "~") == 0 || strcmp(text, "null") == 0))
        return;
    value->kind = WG_YAML_SCALAR;
    value->size = event->data.scalar.length;
    value->text = wg_arena_copy(&value->document->arena, text, value->size);
}

static wg_status_t read_list(reader_t *reader, wg_yaml_t *list, int depth)
{
    list->kind = WG_YAML_LIST;
    for (;;) {
        WG_TRY(advance(reader));
        if (reader->event.type == YAML_SEQUENCE_END_EVENT)
            return WG_OK;
        wg_yaml_t *item = wg_yaml_add(list, NULL, WG_YAML_NULL, list);
        item->key_at = position_of(reader->event.start_mark);
        WG_TRY(read_value(reader, item, depth + 1));
    }
}

static wg_status_t read_pairs(reader_t *reader, wg_yaml_t *map, wg_map_t *seen, int depth)
{
    for (;;) {
        WG_TRY(advance(reader));
        if (reader->event.type == YAML_MAPPING_END_EVENT)
            return WG_OK;
        const char *key = (const char *)reader->event.data.scalar.value;
        if (reader->event.type != YAML_SCALAR_EVENT ||
            strlen(key) != reader->event.data.scalar.length)
            return fail(reader, "a key must be plain text", "quote text that holds braces");
        wg_yaml_t *item = wg_yaml_add(map, key, WG_YAML_NULL, map);
        item->key_at = position_of(reader->event.start_mark);
        const wg_yaml_t *earlier = wg_map_put(seen, wg_text(key), item);
        if (earlier)
            return wg_yaml_fail_key(item, reader->error,
                                    "'%.100s' is already on line %u; keep one of them", key,
                                    earlier->key_at.line);
        WG_TRY(advance(reader));
        WG_TRY(read_value(reader, item, depth + 1));
    }
}

static wg_status_t read_map(reader_t *reader, wg_yaml_t *map, int depth)
{
    map->kind = WG_YAML_MAP;
    wg_map_t seen = {0};
    wg_status_t status = read_pairs(reader, map, &seen, depth);
    wg_map_clear(&seen, NULL);
    return status;
}

static bool has_tag(const yaml_event_t *event)
{
    return (event->type == YAML_SCALAR_EVENT && event->data.scalar.tag) ||
           (event->type == YAML_SEQUENCE_START_EVENT && event->data.sequence_start.tag) ||
           (event->type == YAML_MAPPING_START_EVENT && event->data.mapping_start.tag);
}

static wg_status_t read_value(reader_t *reader, wg_yaml_t *value, int depth)
{
    value->at = position_of(reader->event.start_mark);
    if (depth > WG_YAML_MAX_DEPTH)
        return wg_yaml_fail(value, reader->error, "nested more than %d deep", WG_YAML_MAX_DEPTH);
    if (value->document->value_count > WG_YAML_MAX_VALUES)
        return wg_yaml_fail(value, reader->error, "more than %d values", WG_YAML_MAX_VALUES);
    if (has_tag(&reader->event))
        return fail(reader, "YAML tags are not supported", "quote text that begins with '!'");
    switch (reader->event.type) {
    case YAML_SCALAR_EVENT:
        read_scalar(&reader->event, value);
        return WG_OK;
    case YAML_SEQUENCE_START_EVENT:
        return read_list(reader, value, depth);
    case YAML_MAPPING_START_EVENT:
        return read_map(reader, value, depth);
    default:
        return fail(reader, "YAML aliases are not supported",
                    "write the value out, or quote text that begins with '*'");
    }
}

static wg_status_t read_stream(reader_t *reader)
{
    if (reader->text.size > WG_YAML_MAX_BYTES)
        return fail(reader, "the file is larger than 4 MiB", "");
    WG_TRY(advance(reader)); /* The stream's start. */
    WG_TRY(advance(reader));
    if (reader->event.type == YAML_STREAM_END_EVENT)
        return WG_OK;
    WG_TRY(advance(reader));
    WG_TRY(read_value(reader, reader->root, 1));
    WG_TRY(advance(reader)); /* The document's end. */
    WG_TRY(advance(reader));
    if (reader->event.type != YAML_STREAM_END_EVENT)
        return fail(reader, "a second YAML document begins here", "remove the '---'");
    return WG_OK;
}

wg_status_t wg_yaml_parse(const char *path, wg_bytes_t text, wg_yaml_t **root, wg_error_t *error)
{
    reader_t reader = {
        .text = text.size ? text : wg_text(""), .root = wg_yaml_create(path), .error = error};
    WG_ASSERT(yaml_parser_initialize(&reader.parser));
    yaml_parser_set_input_string(&reader.parser, reader.text.data, reader.text.size);
    wg_status_t status = read_stream(&reader);
    yaml_event_delete(&reader.event);
    yaml_parser_delete(&reader.parser);
    if (status == WG_OK)
        *root = reader.root;
    else
        wg_yaml_destroy(reader.root);
    return status;
}
