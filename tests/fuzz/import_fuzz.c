/* A byte of flags, then lines, JSON Lines or CSV. How it is cut must make no difference. */
#include "fuzz.h"
#include "node/format/import.h"

enum { FORMAT_BITS = 3, TYPED = 4, PARTIAL = 8 };

static void import(const wg_import_spec_t *spec, wg_bytes_t text, size_t step, wg_buffer_t *out)
{
    wg_importer_t *importer;
    wg_error_t error;
    WG_ASSERT(wg_importer_create(spec, &importer, &error) == WG_OK);
    wg_buffer_t held = {0};
    wg_import_result_t result = WG_IMPORT_MORE;
    for (size_t at = 0; at <= text.size && result != WG_IMPORT_FAILED; at += step) {
        wg_buffer_append(&held, text.data + at, WG_MIN(step, text.size - at));
        wg_buffer_reserve(&held, 1);
        wg_bytes_t rest = wg_buffer_bytes(&held), payload;
        do {
            wg_value_t values[WG_FIELDS_MAX];
            result = wg_importer_next(importer, &rest, at + step > text.size, &payload, &error);
            if (result == WG_IMPORT_BAD_ROW || result == WG_IMPORT_FAILED)
                wg_buffer_printf(out, "%s\n", error.message);
            if (result != WG_IMPORT_RECORD)
                continue;
            WG_ASSERT(!spec->schema || wg_schema_decode(spec->schema, payload, values));
            wg_buffer_printf(out, "%zu:", payload.size);
            wg_buffer_append(out, payload.data, payload.size);
        } while (result == WG_IMPORT_RECORD || result == WG_IMPORT_BAD_ROW);
        wg_buffer_consume(&held, held.size - rest.size);
    }
    wg_buffer_free(&held);
    wg_importer_destroy(importer);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    wg_bytes_t in = wg_bytes(data, size);
    uint8_t flags = wg_fuzz_byte(&in);
    wg_format_t format = (wg_format_t)WG_MIN(flags & FORMAT_BITS, WG_FORMAT_CSV);
    wg_schema_t *schema = flags & TYPED && format != WG_FORMAT_LINES ? wg_fuzz_schema() : NULL;
    wg_import_spec_t spec = {format, schema, .partial = flags & PARTIAL};
    wg_buffer_t whole = {0}, cut = {0};
    import(&spec, in, in.size + 1, &whole);
    import(&spec, in, 1 + (flags >> 4), &cut);
    WG_ASSERT(wg_bytes_equal(wg_buffer_bytes(&whole), wg_buffer_bytes(&cut)));
    wg_buffer_free(&whole);
    wg_buffer_free(&cut);
    wg_schema_release(schema);
    return 0;
}
