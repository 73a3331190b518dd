/* The mixer itself: a frame in, and its output in order. Synchronous, with no clock and no I/O. */
#pragma once

#include "node/ais/assembler.h"
#include "node/ais/routing.h"

typedef struct {
    wg_ais_syntax_t syntax;
    wg_ais_label_t station;
    bool keeps_time, keeps_group_id, tags_singles, dedupes_payloads;
    uint32_t id_digits;
    int64_t assembly_ns, dedupe_ns;
    int64_t remember_ns; /* Beyond `dedupe_ns`, it also knows the duplicates in a backlog. */
    uint64_t assembly_bytes, dedupe_bytes;
    size_t target_count;
    bool feeds;      /* Gives every distinct message too, wherever it is routed. */
    bool counts_ids; /* Group ids count up, for output that can be compared. */
} wg_ais_settings_t;

wg_ais_settings_t wg_ais_default_settings(void);

/* One datagram or line, and where it came from. */
typedef struct {
    wg_bytes_t data;
    bool normalised;   /* It is UTF-8, and must not be trimmed. */
    wg_bytes_t alias;  /* May be empty. */
    wg_bytes_t origin; /* The last resort for `s`, such as the sender's IP address. */
    wg_bytes_t source; /* As a zone would include it. */
    wg_ais_hearing_t hearing;
} wg_ais_frame_t;

/* One message, with its bytes built once for all of its targets. Borrowed. */
typedef struct {
    size_t count;
    const wg_bytes_t *datagrams; /* Each a TAG block, a sentence and CRLF. */
    wg_bytes_t targets;          /* Their numbers, in order. May be empty if `fresh`. */
    bool fresh;                  /* It is new to the feed. */
    const wg_ais_message_t *message;
} wg_ais_output_t;

typedef struct {
    /* For a fresh message, returns a note for `repeated`. */
    uint64_t (*emit)(void *context, const wg_ais_output_t *output);
    /* Optional: a message of the feed has been heard again. */
    void (*repeated)(void *context, uint64_t note, const wg_ais_message_t *message);
    void *context;
} wg_ais_sink_t;

typedef struct {
    const wg_ais_settings_t *settings;
    wg_cells_t *seen; /* Borrowed, so that a stage can keep it durably. */
    wg_ais_sink_t sink;
    uint64_t *counters; /* Its own unless changed. */

    uint64_t own_counters[WG_AIS_COUNTERS];
    wg_ais_assembler_t assembler;
    uint8_t all_targets[WG_AIS_TARGETS_MAX];
    char next_id[WG_AIS_NUMBER_MAX_DIGITS + 24];
    wg_buffer_t text, key, output;
    /* Most messages have the same name for a source, and the same second, as the one before. */
    wg_buffer_t last_name;
    wg_ais_label_t last_label;
    int64_t last_second;
    uint8_t second_text[24];
    size_t second_size;
    wg_ais_message_t message;
} wg_ais_processor_t;

/* Borrows `settings` and `seen`. The processor must not move. */
void wg_ais_processor_init(wg_ais_processor_t *processor, const wg_ais_settings_t *settings,
                           wg_cells_t *seen, wg_ais_sink_t sink);
void wg_ais_processor_clear(wg_ais_processor_t *processor);
/* `routing` is the snapshot for this frame; NULL sends to every target. */
void wg_ais_process(wg_ais_processor_t *processor, const wg_ais_frame_t *frame,
                    const wg_ais_routing_t *routing);

/* A datagram of the output without its TAG block. */
wg_bytes_t wg_ais_bare(wg_bytes_t datagram);
