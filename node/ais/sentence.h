/* Finds sentences in a frame. All that it gives are spans of the frame, each parsed once. */
#pragma once

#include "node/ais/text.h"

enum { WG_AIS_NUMBER_MAX_DIGITS = 64 };

typedef struct {
    uint32_t talkers[26]; /* For each first letter, a bit for each second. */
    bool dollar_sentences, merge_tags, verify_checksum;
} wg_ais_syntax_t;

/* The nine talkers of AIS stations, and no option. */
wg_ais_syntax_t wg_ais_default_syntax(void);
/* False unless it is two capital letters. */
bool wg_ais_add_talker(wg_ais_syntax_t *syntax, const char *talker);

/* What a TAG block says. Each span has NULL data where it says nothing valid. */
typedef struct {
    wg_bytes_t source;
    wg_bytes_t time;     /* Digits, with no leading zero. */
    wg_bytes_t group_id; /* Digits. */
    bool grouped;        /* It has a well-formed `g`. */
} wg_ais_tag_t;

typedef struct {
    wg_bytes_t text; /* From the `!` through the checksum. */
    int64_t total, ordinal;
    wg_bytes_t group;   /* The sequence id, a comma and the channel. */
    wg_bytes_t payload; /* Of a `$` sentence, all of it. */
    wg_ais_tag_t tag;
} wg_ais_sentence_t;

typedef enum {
    WG_AIS_END,
    WG_AIS_FOUND,
    WG_AIS_TRUNCATED, /* It has no checksum before the end of its line. */
    WG_AIS_MALFORMED, /* Too few fields, or bad fragment numbers. */
    WG_AIS_CORRUPT,   /* A checksum is wrong, and `verify_checksum` is set. */
} wg_ais_finding_t;

/* Looks from `*at`, and moves that past what it finds. */
wg_ais_finding_t wg_ais_scan(const wg_ais_syntax_t *syntax, wg_bytes_t frame, size_t *at,
                             wg_ais_sentence_t *sentence);
/* The first `s` of a TAG block that begins the frame; else empty. */
wg_bytes_t wg_ais_leading_source(wg_bytes_t frame);
uint8_t wg_ais_checksum(wg_bytes_t text);
