/* Gathers the fragments of multipart messages, within a budget. */
#pragma once

#include "core/graph/cells.h"
#include "node/ais/counters.h"
#include "node/ais/sentence.h"

enum { WG_AIS_FRAGMENTS_MAX = 255 };

/* A whole message. It borrows from its frame or from the assembler, until the next call. */
typedef struct {
    size_t count;
    wg_bytes_t sentences[WG_AIS_FRAGMENTS_MAX];
    wg_bytes_t time, group_id; /* Each empty if it has none. */
    wg_ais_label_t remembered; /* The `s` of an earlier fragment. */
    const wg_ancestry_t *ancestry;
    wg_taints_t taints;
} wg_ais_message_t;

/* Where and when a sentence was heard. */
typedef struct {
    wg_bytes_t sender;             /* Fragments of different senders never mix. */
    int64_t time_ns;               /* When it was received, which the timeout goes by. */
    int64_t now_ns;                /* The mixer's own clock, by which stale groups are swept out. */
    const wg_ancestry_t *ancestry; /* May be NULL. */
    wg_taints_t taints;
} wg_ais_hearing_t;

/* Set `timeout_ns` and the budget of `groups`, and zero the rest. */
typedef struct {
    int64_t timeout_ns;
    wg_cells_t groups;
    wg_buffer_t key, done;
} wg_ais_assembler_t;

/* True if the sentence is a message or completes one. Counts in `counters`. */
bool wg_ais_assemble(wg_ais_assembler_t *assembler, const wg_ais_sentence_t *sentence,
                     const wg_ais_hearing_t *hearing, uint64_t *counters,
                     wg_ais_message_t *message);
/* For an operator's `save` and `restore`. */
void wg_ais_assembler_save(const wg_ais_assembler_t *assembler, wg_stage_t *stage);
bool wg_ais_assembler_restore(wg_ais_assembler_t *assembler, wg_bytes_t saved, int64_t now_ns);
void wg_ais_assembler_clear(wg_ais_assembler_t *assembler);
