/* Every short text that people type. */
#include "core/base/text.h"
#include "fuzz.h"
#include "node/format/escape.h"
#include "node/format/fields.h"
#include "node/format/moment.h"
#include "node/host/security/token.h"

static void parse_values(wg_bytes_t in)
{
    for (wg_type_t type = WG_TYPE_BOOL; type <= WG_TYPE_F64; type++) {
        wg_value_t value;
        wg_buffer_t shown = {0};
        if (wg_value_parse(type, in, &value, NULL) != WG_OK)
            continue;
        wg_value_format(type, value, &shown);
        WG_ASSERT(wg_value_parse(type, wg_buffer_bytes(&shown), &value, NULL) == WG_OK);
        wg_buffer_free(&shown);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    wg_bytes_t in = wg_bytes(data, size);
    char *text = wg_fuzz_text(in);
    int64_t ns;
    uint64_t bytes;
    wg_route_t route, again;
    wg_schema_t *schema;
    wg_token_t token;
    wg_error_t error;
    if (wg_route_parse(text, &route, &error) == WG_OK)
        WG_ASSERT(wg_route_parse(wg_route_short(&route).text, &again, NULL) == WG_OK &&
                  wg_route_equal(&route, &again) && wg_route_matches(&route, text));
    if (wg_duration_parse(text, &ns, &error) == WG_OK)
        wg_duration_text(ns);
    if (wg_size_parse(text, &bytes, &error) == WG_OK)
        wg_size_text(bytes);
    if (wg_moment_parse(text, WG_SECONDS(1700000000), &ns, &error) == WG_OK)
        wg_utc_text(ns);
    if (wg_fields_parse_schema("Typed", text, &schema, &error) == WG_OK)
        wg_schema_release(schema);
    if (wg_token_parse(in, &token, &error) == WG_OK)
        WG_ASSERT(token.name[0]);
    parse_values(in);

    wg_buffer_t shown = {0};
    wg_escape_terminal(in, &shown);
    wg_escape_json(in, &shown);
    WG_ASSERT(wg_utf8_valid(wg_buffer_bytes(&shown)) && !memchr(shown.data, 0x1b, shown.size));
    wg_buffer_free(&shown);
    free(text);
    return 0;
}
