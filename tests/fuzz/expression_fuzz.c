/* A payload as a piece, then an expression to evaluate on it. */
#include "core/expression/expression.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    wg_bytes_t in = wg_bytes(data, size), payload = wg_fuzz_piece(&in);
    wg_schema_t *schema = wg_fuzz_schema();
    char *text = wg_fuzz_text(in);
    wg_arena_t arena = {0};
    wg_value_t values[WG_FIELDS_MAX];
    const wg_expression_t *expression;
    if (wg_schema_decode(schema, payload, values) &&
        wg_expression_compile(&arena, text,
                              &(wg_expression_spec_t){{"this", schema}, {"that", schema, true}},
                              &expression, NULL) == WG_OK) {
        wg_buffer_t shown = {0};
        wg_item_t item = {.values = values};
        wg_value_format(wg_expression_type(expression),
                        wg_expression_evaluate(expression, &item, values), &shown);
        wg_buffer_free(&shown);
    }
    wg_arena_clear(&arena);
    free(text);
    wg_schema_release(schema);
    return 0;
}
