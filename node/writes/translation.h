/* A logical binding on top of a raw one (RFC 9.5): requests are translated on the way down, and
 * the raw effective state on the way back. */
#pragma once

#include "node/writes/binding.h"

typedef struct {
    const wg_binding_spec_t *raw;
    const wg_expression_t *const *down; /* One for each field of the raw request. */
    const wg_expression_t *const *up;   /* One for each field of the logical state. */
} wg_translation_spec_t;

typedef struct wg_translation wg_translation_t;

/* Borrows both specs. */
wg_translation_t *wg_translation_create(wg_node_t *node, const wg_binding_spec_t *logical,
                                        const wg_translation_spec_t *spec);
wg_binding_t *wg_translation_binding(const wg_translation_t *translation);
void wg_translation_destroy(wg_translation_t *translation);
