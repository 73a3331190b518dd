#include "node/devices/formats/splitter.h"

static void end_line(wg_unit_splitter_t *splitter)
{
    if (splitter->partial.size && !splitter->overlong)
        splitter->found(splitter->context, wg_buffer_bytes(&splitter->partial));
    else
        *splitter->noise_bytes += splitter->partial.size;
    splitter->partial.size = 0;
    splitter->overlong = false;
}

static void feed_lines(wg_unit_splitter_t *splitter, wg_bytes_t bytes)
{
    wg_buffer_t *line = &splitter->partial;
    bool sentences = splitter->units == WG_UNITS_SENTENCES;
    for (size_t i = 0; i < bytes.size; i++) {
        uint8_t byte = bytes.data[i];
        bool ends = byte == '\n' || byte == '\r';
        if (ends || (sentences && (byte == '$' || byte == '!')))
            end_line(splitter);
        if (ends)
            continue;
        if (line->size == WG_LINE_MAX_BYTES) {
            splitter->overlong = true;
            ++*splitter->noise_bytes;
            continue;
        }
        wg_buffer_byte(line, byte);
        if (sentences && line->size > 3 && line->data[line->size - 3] == '*' &&
            (line->data[0] == '$' || line->data[0] == '!'))
            end_line(splitter);
    }
}

static void feed_binary(wg_unit_splitter_t *splitter, wg_bytes_t bytes, bool whole)
{
    wg_buffer_append(&splitter->partial, bytes.data, bytes.size);
    wg_bytes_t rest = wg_buffer_bytes(&splitter->partial);
    while (rest.size) {
        wg_frame_verdict_t best = WG_FRAME_NO;
        size_t size = 1;
        for (size_t i = 0; i < splitter->layout_count && best != WG_FRAME_YES; i++) {
            wg_frame_verdict_t verdict = wg_binary_judge(splitter->layouts[i], rest);
            best = WG_MAX(best, verdict);
            size = verdict == WG_FRAME_YES ? splitter->layouts[i]->size : 1;
        }
        if (best == WG_FRAME_MAYBE && !whole)
            break;
        if (best == WG_FRAME_YES)
            splitter->found(splitter->context, wg_bytes(rest.data, size));
        else
            ++*splitter->noise_bytes;
        rest = wg_bytes(rest.data + size, rest.size - size);
    }
    if (splitter->partial.size)
        wg_buffer_consume(&splitter->partial, splitter->partial.size - rest.size);
}

void wg_splitter_feed(wg_unit_splitter_t *splitter, wg_bytes_t bytes, bool whole)
{
    if (splitter->units == WG_UNITS_FRAMES) {
        splitter->found(splitter->context, bytes);
    } else if (splitter->units == WG_UNITS_BINARY) {
        feed_binary(splitter, bytes, whole);
    } else {
        feed_lines(splitter, bytes);
        if (whole)
            end_line(splitter);
    }
}

void wg_splitter_reset(wg_unit_splitter_t *splitter)
{
    *splitter->noise_bytes += splitter->partial.size;
    wg_buffer_free(&splitter->partial);
    splitter->overlong = false;
}
