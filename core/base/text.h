/* Text as people type and read it. */
#pragma once

#include "core/base/buffer.h"

/* Copies as much of `text` as fits, always with a NUL, and zeroes the rest of the array. */
void wg_text_copy(char *to, size_t capacity, const char *text);
#define WG_SET_TEXT(array, text) wg_text_copy((array), sizeof(array), (text))

static inline bool wg_text_begins(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* Shortens a text to `most_bytes`, at least 16. It then ends in a hash of the whole, so that texts
 * which differed still do. */
wg_bytes_t wg_text_abridge(wg_buffer_t *text, size_t most_bytes);

/* "250ms", "1.5s", "30d": units ns, us, ms, s, m, h, d, w. */
WG_NODISCARD wg_status_t wg_duration_parse(const char *text, int64_t *ns, wg_error_t *error);
/* "512", "200MB", "1GiB", in any letter case. */
WG_NODISCARD wg_status_t wg_size_parse(const char *text, uint64_t *bytes, wg_error_t *error);

/* Returned by value, so that it can be an argument: printf("%s", wg_size_text(n).text). */
typedef struct {
    char text[40];
} wg_short_text_t;

wg_short_text_t wg_duration_text(int64_t ns);
wg_short_text_t wg_size_text(uint64_t bytes);
/* Exactly, as the manual states limits: "4 MiB". */
wg_short_text_t wg_limit_text(uint64_t bytes);
/* RFC 3339 in UTC, to the millisecond. */
wg_short_text_t wg_utc_text(int64_t utc_ns);

/* Finds the nearest of some names to a mistyped one. Set `typed`, and offer each name. */
typedef struct {
    const char *typed;
    const char *nearest; /* NULL while none is near. */
    size_t distance;
} wg_suggestion_t;

void wg_suggestion_offer(wg_suggestion_t *suggestion, const char *name);
