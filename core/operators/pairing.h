/* What the joins share: two keys that match, the fields of a pair, and figures of skew. */
#pragma once

#include "core/operators/internal.h"

#define WG_PAIRING_PARAMETERS                                                                      \
    WG_PARAMETER("with", INPUT, pairing.with, WG_REQUIRED),                                        \
        WG_PARAMETER("on", NAMES, pairing.on, 0),                                                  \
        WG_PARAMETER("with_on", NAMES, pairing.with_on, 0),                                        \
        WG_PARAMETER("select", ASSIGNMENTS, pairing.select, WG_TUNING),                            \
        WG_PARAMETER("budget", SIZE, pairing.budget_bytes, WG_TUNING),                             \
        WG_PARAMETER("with_late", OUTPUT, pairing.timing.late_side, WG_TUNING),                    \
        WG_TIMING_PARAMETERS(pairing.timing)

typedef struct {
    wg_key_t keys[2]; /* By `side`. */
    wg_row_t select;
} wg_pair_plan_t;

/* Resolves the keys, each its input's own unless named, and checks that they can be compared. */
WG_NODISCARD wg_status_t wg_pair_keys(wg_setup_t *setup, const wg_pairing_t *pairing,
                                      const char *const *left, const char *const *right,
                                      wg_pair_plan_t *plan, wg_error_t *error);
/* Compiles the fields of the output. */
WG_NODISCARD wg_status_t wg_pair_select(wg_setup_t *setup, const wg_pairing_t *pairing,
                                        wg_pair_plan_t *plan, wg_error_t *error);
/* Explains the plan, once the setup is otherwise complete. */
void wg_pair_explain(wg_setup_t *setup, const wg_pair_plan_t *plan, const char *class,
                     const char *reason);
/* Emits the pair at that time. */
void wg_pair_emit(wg_stage_t *stage, const wg_pair_plan_t *plan, const wg_item_t *left,
                  const wg_item_t *right, int64_t time_ns);

/* Finds the commonest key in fixed space, by the space-saving method. Zero is empty. */
typedef struct {
    uint64_t total;
    struct wg_skew_counter {
        uint64_t hash, count, overcount;
        size_t size;
        uint8_t key[48];
    } counters[16];
} wg_skew_t;

void wg_skew_add(wg_skew_t *skew, wg_bytes_t key);
/* Reports the least share of the records that the commonest key can have, as hot_key[KEY]. */
void wg_skew_report(const wg_skew_t *skew, const wg_key_t *key, wg_stage_t *stage);
