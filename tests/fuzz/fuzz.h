/* What the fuzz targets share. Each NAME_fuzz.c is a program: libFuzzer's under `./dev fuzz`, and
 * otherwise that of seeded.c. */
#pragma once

#include "node/node.h"
#include "storage/memory_kv.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Each takes from the front of the input, and gives zero or less at its end. */
uint8_t wg_fuzz_byte(wg_bytes_t *in);
/* As many bytes as the varint before them says. */
wg_bytes_t wg_fuzz_piece(wg_bytes_t *in);

/* A copy with a NUL after it, to be freed. */
char *wg_fuzz_text(wg_bytes_t bytes);
/* A field of each type, named b, i, l, u, w, f, d, s and y. */
wg_schema_t *wg_fuzz_schema(void);
/* Runs the loop for that much virtual time. */
void wg_fuzz_pass(wg_loop_t *loop, int64_t ns);

/* Node `a` of a small deployment, in memory, whose peers never answer. */
typedef struct {
    wg_net_t net;
    wg_loop_t loop;
    wg_memory_kv_t *disk;
    wg_node_t *node;
} wg_fuzz_node_t;

void wg_fuzz_node_start(wg_fuzz_node_t *rig);
void wg_fuzz_node_stop(wg_fuzz_node_t *rig);
