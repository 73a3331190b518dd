#include "node/ais/sentence.h"

enum { HEAD_SIZE = 7, COMMAS = 6 };

wg_ais_syntax_t wg_ais_default_syntax(void)
{
    static const char *const TALKERS[] = {"AI", "AB", "AD", "AN", "AR", "AS", "AT", "AX", "BS"};
    wg_ais_syntax_t syntax = {0};
    for (size_t i = 0; i < WG_COUNT(TALKERS); i++)
        wg_ais_add_talker(&syntax, TALKERS[i]);
    return syntax;
}

static bool is_capital(uint8_t letter)
{
    return letter >= 'A' && letter <= 'Z';
}

bool wg_ais_add_talker(wg_ais_syntax_t *syntax, const char *talker)
{
    if (strlen(talker) != 2 || !is_capital(talker[0]) || !is_capital(talker[1]))
        return false;
    syntax->talkers[talker[0] - 'A'] |= 1U << (talker[1] - 'A');
    return true;
}

uint8_t wg_ais_checksum(wg_bytes_t text)
{
    uint64_t sum = 0, word;
    size_t at = 0;
    for (; at + sizeof word <= text.size; at += sizeof word) {
        memcpy(&word, text.data + at, sizeof word);
        sum ^= word;
    }
    for (; at < text.size; at++)
        sum ^= text.data[at];
    sum ^= sum >> 32;
    sum ^= sum >> 16;
    return (uint8_t)(sum ^ sum >> 8);
}

static int hex_value(uint8_t letter)
{
    if (letter >= '0' && letter <= '9')
        return letter - '0';
    letter |= 0x20;
    return letter >= 'a' && letter <= 'f' ? letter - 'a' + 10 : -1;
}

/* The value of `*hh` at the front, or -1. */
static int stated_checksum(const uint8_t *at, const uint8_t *end)
{
    if (end - at < 3 || *at != '*' || hex_value(at[1]) < 0 || hex_value(at[2]) < 0)
        return -1;
    return hex_value(at[1]) * 16 + hex_value(at[2]);
}

static wg_bytes_t digits_only(wg_bytes_t text)
{
    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] < '0' || text.data[i] > '9')
            return (wg_bytes_t){0};
    return text.size && text.size <= WG_AIS_NUMBER_MAX_DIGITS ? text : (wg_bytes_t){0};
}

static void read_item(uint8_t key, wg_bytes_t value, wg_ais_tag_t *tag)
{
    if (key == 's') {
        tag->source = value;
    } else if (key == 'c') {
        for (value = digits_only(value); value.size > 1 && value.data[0] == '0';)
            value = wg_bytes(value.data + 1, value.size - 1);
        tag->time = value;
    } else if (key == 'g') {
        wg_bytes_t part, parts;
        int64_t unused;
        tag->grouped = wg_ais_split(&value, '-', &part) && wg_ais_split(&value, '-', &parts) &&
                       wg_ais_loose_integer(part, &unused) && wg_ais_loose_integer(parts, &unused);
        tag->group_id = tag->grouped ? digits_only(value) : (wg_bytes_t){0};
    }
}

/* With `first_source` it stops at that. A block's checksum is never verified, because national
 * feeds get it wrong. */
static void read_block(wg_bytes_t block, wg_ais_tag_t *tag, bool first_source)
{
    wg_bytes_t body, item;
    wg_ais_split(&block, '*', &body);
    while (body.size && !(first_source && tag->source.data)) {
        wg_ais_split(&body, ',', &item);
        if (item.size >= 2 && item.data[1] == ':')
            read_item(item.data[0], wg_bytes(item.data + 2, item.size - 2), tag);
    }
}

/* The backslash that opens the block which ends just before `end`; else NULL. */
static const uint8_t *block_before(const uint8_t *frame, const uint8_t *end)
{
    return end > frame && end[-1] == '\\' ? memrchr(frame, '\\', (size_t)(end - 1 - frame)) : NULL;
}

static void read_tag(const wg_ais_syntax_t *syntax, const uint8_t *frame, const uint8_t *sentence,
                     wg_ais_tag_t *tag)
{
    *tag = (wg_ais_tag_t){0};
    const uint8_t *open = block_before(frame, sentence);
    while (open && syntax->merge_tags && block_before(frame, open))
        open = block_before(frame, open);
    while (open && open < sentence) {
        const uint8_t *close = memchr(open + 1, '\\', (size_t)(sentence - open - 1));
        read_block(wg_bytes(open + 1, (size_t)(close - open - 1)), tag, false);
        open = close + 1;
    }
}

wg_bytes_t wg_ais_leading_source(wg_bytes_t frame)
{
    wg_ais_tag_t tag = {0};
    const uint8_t *close =
        frame.size && frame.data[0] == '\\' ? memchr(frame.data + 1, '\\', frame.size - 1) : NULL;
    if (close)
        read_block(wg_bytes(frame.data + 1, (size_t)(close - frame.data - 1)), &tag, true);
    return tag.source;
}

static bool begins_sentence(const wg_ais_syntax_t *syntax, const uint8_t *at)
{
    if ((*at != '!' && !(*at == '$' && syntax->dollar_sentences)) || !is_capital(at[1]) ||
        !is_capital(at[2]))
        return false;
    return *at == '$' || (syntax->talkers[at[1] - 'A'] >> (at[2] - 'A') & 1 && at[3] == 'V' &&
                          at[4] == 'D' && (at[5] == 'M' || at[5] == 'O') && at[6] == ',');
}

static bool read_fields(const uint8_t *const *commas, size_t count, wg_ais_sentence_t *sentence)
{
#define BETWEEN(a, b) wg_bytes(commas[a] + 1, (size_t)(commas[b] - commas[a] - 1))
    if (count < COMMAS)
        return false;
    sentence->group = BETWEEN(2, 4);
    sentence->payload = BETWEEN(4, 5);
    return wg_ais_loose_integer(BETWEEN(0, 1), &sentence->total) &&
           wg_ais_loose_integer(BETWEEN(1, 2), &sentence->ordinal) && sentence->ordinal >= 1 &&
           sentence->ordinal <= sentence->total;
#undef BETWEEN
}

/* The next byte that is a comma or below it, as all delimiters are and no letter of a payload is.
 * Looks at eight at a time. */
static inline const uint8_t *next_delimiter(const uint8_t *at, const uint8_t *end)
{
    const uint64_t ones = UINT64_C(0x0101010101010101);
    for (uint64_t word; end - at >= 8; at += 8) {
        memcpy(&word, at, sizeof word);
        uint64_t found = (word - ones * (',' + 1)) & ~word & ones * 0x80;
        if (found)
            return at + __builtin_ctzll(found) / 8;
    }
    while (at<end && * at> ',')
        at++;
    return at;
}

wg_ais_finding_t wg_ais_scan(const wg_ais_syntax_t *syntax, wg_bytes_t frame, size_t *at,
                             wg_ais_sentence_t *sentence)
{
    while (*at + HEAD_SIZE <= frame.size && !begins_sentence(syntax, frame.data + *at))
        ++*at;
    if (*at + HEAD_SIZE > frame.size)
        return WG_AIS_END;

    const uint8_t *start = frame.data + *at, *end = frame.data + frame.size, *next = start + 1;
    const uint8_t *commas[COMMAS];
    size_t count = 0;
    int stated = -1;
    /* Nine in ten begin so, up to the channel. */
    if (*start == '!' && end - start > HEAD_SIZE + 5 &&
        memcmp(start + HEAD_SIZE, "1,1,,", 5) == 0) {
        static const uint8_t PLACES[] = {HEAD_SIZE - 1, HEAD_SIZE + 1, HEAD_SIZE + 3,
                                         HEAD_SIZE + 4};
        for (; count < WG_COUNT(PLACES); count++)
            commas[count] = start + PLACES[count];
        next = start + HEAD_SIZE + 5;
    }
    for (; (next = next_delimiter(next, end)) < end; next++) {
        if (*next == ',' && count < COMMAS)
            commas[count++] = next;
        /* A cut `$` sentence must not cost the AIS sentence after it. */
        else if (*next == '\r' || *next == '\n' ||
                 (*start == '$' && (*next == '!' || *next == '$')) ||
                 (stated = stated_checksum(next, end)) >= 0)
            break;
    }
    /* Whatever began before the end of the line would fail there too. */
    *at = (size_t)(next - frame.data) + (stated < 0 ? 0 : 3);
    if (stated < 0)
        return WG_AIS_TRUNCATED;

    sentence->text = sentence->payload = wg_bytes(start, (size_t)(next + 3 - start));
    sentence->total = sentence->ordinal = 1;
    if (*start == '!' && !read_fields(commas, count, sentence))
        return WG_AIS_MALFORMED;
    read_tag(syntax, frame.data, start, &sentence->tag);
    if (syntax->verify_checksum &&
        stated != wg_ais_checksum(wg_bytes(start + 1, (size_t)(next - start - 1))))
        return WG_AIS_CORRUPT;
    return WG_AIS_FOUND;
}
