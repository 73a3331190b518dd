#include "node/ais/processor.h"

#include "core/base/loop.h"

const char *const wg_ais_counter_names[WG_AIS_COUNTERS] = {
    "frames",
    "sentences",
    "messages",
    "outputs",
    "dropped_truncated",
    "dropped_malformed",
    "dropped_checksum",
    "dropped_too_many_fragments",
    "dropped_repeated_fragment",
    "dropped_duplicate",
    "dropped_unrouted",
    "groups_conflicted",
    "groups_expired",
    "groups_evicted",
    "dedupe_evicted",
};

enum { GLOBAL_SCOPE, FEED_SCOPE, TARGET_SCOPES };
enum { TAG_MAX_BYTES = 2 * WG_AIS_NUMBER_MAX_DIGITS + 96 };

/* A cell of `seen`: when each scope last admitted a message. */
typedef struct {
    uint64_t note;
    uint64_t admitted[]; /* With the top bit flipped, so that zero is never. */
} seen_t;

#define TOP_BIT (UINT64_C(1) << 63)

wg_ais_settings_t wg_ais_default_settings(void)
{
    return (wg_ais_settings_t){wg_ais_default_syntax(),      .keeps_time = true,
                               .keeps_group_id = true,       .id_digits = 18,
                               .assembly_ns = WG_SECONDS(1), .dedupe_ns = WG_SECONDS(30),
                               .assembly_bytes = 2000000,    .dedupe_bytes = 32000000};
}

void wg_ais_processor_init(wg_ais_processor_t *processor, const wg_ais_settings_t *settings,
                           wg_cells_t *seen, wg_ais_sink_t sink)
{
    *processor = (wg_ais_processor_t){
        settings, seen, sink, processor->own_counters,
        .assembler = {settings->assembly_ns, {.budget_bytes = settings->assembly_bytes}}};
    for (size_t i = 0; i < WG_AIS_TARGETS_MAX; i++)
        processor->all_targets[i] = (uint8_t)i;
    memset(processor->next_id, '0', settings->id_digits);
    processor->next_id[0] = '1';
}

void wg_ais_processor_clear(wg_ais_processor_t *processor)
{
    wg_ais_assembler_clear(&processor->assembler);
    wg_buffer_free(&processor->text);
    wg_buffer_free(&processor->key);
    wg_buffer_free(&processor->output);
    wg_buffer_free(&processor->last_name);
}

static uint64_t identity_of(wg_ais_processor_t *processor, const wg_ais_message_t *message)
{
    bool payloads = processor->settings->dedupes_payloads;
    if (message->count == 1 && !payloads)
        return wg_hash(message->sentences[0]);
    processor->key.size = 0;
    for (size_t i = 0; i < message->count; i++) {
        wg_bytes_t rest = message->sentences[i], part = rest;
        for (int field = 0; payloads && message->sentences[i].data[0] == '!' && field <= 5; field++)
            wg_ais_split(&rest, ',', &part);
        wg_buffer_append(&processor->key, part.data, part.size);
    }
    return wg_hash(wg_buffer_bytes(&processor->key));
}

/* A message's cells. With a long memory there is one for each period of `dedupe_ns` in which it
 * was admitted, so that a copy from a backlog meets the one of its own time. */
typedef struct {
    uint64_t key[2];
    const seen_t *near[3];
    size_t count;
    int64_t time_ns;
} history_t;

static void recall(wg_ais_processor_t *processor, history_t *history)
{
    const wg_ais_settings_t *settings = processor->settings;
    wg_cells_t *seen = processor->seen;
    while (wg_cells_due(seen) <= history->time_ns)
        wg_cells_remove(seen, seen->heap.items[0]);
    int reach = settings->remember_ns > settings->dedupe_ns;
    if (reach)
        history->key[1] = (uint64_t)(history->time_ns / settings->dedupe_ns);
    for (int step = -reach; step <= reach; step++) {
        uint64_t key[] = {history->key[0], history->key[1] + (uint64_t)step};
        const wg_slot_t *slot = wg_cells_find(seen, WG_KEY(key));
        if (slot)
            history->near[history->count++] = slot->cell.value;
    }
}

/* The cell that suppresses the message in that scope, or NULL. */
static const seen_t *suppressor(const history_t *history, size_t scope, int64_t dedupe_ns)
{
    for (size_t i = 0; i < history->count; i++) {
        int64_t admitted_ns = (int64_t)(history->near[i]->admitted[scope] ^ TOP_BIT);
        if (admitted_ns > history->time_ns - dedupe_ns &&
            admitted_ns < history->time_ns + dedupe_ns)
            return history->near[i];
    }
    return NULL;
}

static void remember(wg_ais_processor_t *processor, const history_t *history,
                     const wg_ais_output_t *output, bool routed, uint64_t note)
{
    const wg_ais_settings_t *settings = processor->settings;
    wg_cells_t *cells = processor->seen;
    size_t size = sizeof(seen_t) + (TARGET_SCOPES + settings->target_count) * sizeof(uint64_t);
    wg_slot_t *slot;
    while (!(slot = wg_cells_put(cells, WG_KEY(history->key), size))) {
        processor->counters[WG_AIS_DEDUPE_EVICTED]++;
        if (!cells->heap.count)
            return;
        wg_cells_remove(cells, cells->heap.items[0]);
    }
    wg_cells_schedule(cells, slot,
                      history->time_ns + WG_MAX(settings->dedupe_ns, settings->remember_ns));
    seen_t *seen = slot->cell.value;
    uint64_t now = (uint64_t)history->time_ns ^ TOP_BIT;
    for (size_t i = 0; i < output->targets.size; i++)
        seen->admitted[routed ? TARGET_SCOPES + output->targets.data[i] : GLOBAL_SCOPE] = now;
    if (output->fresh) {
        seen->admitted[FEED_SCOPE] = now;
        seen->note = note;
    }
}

static wg_ais_label_t label_of(wg_ais_processor_t *processor, wg_bytes_t name)
{
    if (!wg_bytes_equal(name, wg_buffer_bytes(&processor->last_name))) {
        processor->last_name.size = 0;
        wg_buffer_append(&processor->last_name, name.data, name.size);
        processor->last_label = wg_ais_label(name);
    }
    return processor->last_label;
}

static wg_ais_label_t choose_source(wg_ais_processor_t *processor, const wg_ais_frame_t *frame,
                                    wg_bytes_t text, wg_bytes_t own)
{
    if (processor->settings->station.kind)
        return processor->settings->station;
    wg_ais_label_t label = frame->alias.size ? label_of(processor, frame->alias)
                           : own.size        ? label_of(processor, own)
                                             : processor->message.remembered;
    if (label.kind == WG_AIS_LABEL)
        return label;
    wg_bytes_t leading = wg_ais_leading_source(text);
    return label_of(processor, leading.size ? leading : frame->origin);
}

static void count_up(char *digits)
{
    size_t size = strlen(digits), at = size;
    while (at && digits[at - 1] == '9')
        digits[--at] = '0';
    if (at) {
        digits[at - 1]++;
    } else {
        digits[0] = '1';
        digits[size] = '0';
    }
}

/* Uniform, but drawn from the message and its time, so that a replay gives the same bytes. */
static wg_bytes_t make_id(wg_ais_processor_t *processor, uint64_t seed, char *digits)
{
    if (processor->settings->counts_ids) {
        memcpy(digits, processor->next_id, sizeof processor->next_id);
        count_up(processor->next_id);
        return wg_text(digits);
    }
    for (uint32_t i = 0; i < processor->settings->id_digits; i++)
        digits[i] = (char)(i ? '0' + wg_random_next(&seed) % 10 : '1' + wg_random_next(&seed) % 9);
    return wg_bytes(digits, processor->settings->id_digits);
}

static uint8_t *put(uint8_t *at, const void *data, size_t size)
{
    memcpy(at, data, size);
    return at + size;
}

static uint8_t *put_number(uint8_t *at, uint64_t number)
{
    char digits[20], *first = digits + sizeof digits;
    do {
        *--first = (char)('0' + number % 10);
    } while (number /= 10);
    return put(at, first, (size_t)(digits + sizeof digits - first));
}

static uint8_t *put_second(wg_ais_processor_t *processor, uint8_t *at, int64_t time_ns)
{
    int64_t second = WG_MAX(time_ns, 0) / WG_SECONDS(1);
    if (second != processor->last_second || !processor->second_size)
        processor->second_size =
            (size_t)(put_number(processor->second_text, (uint64_t)second) - processor->second_text);
    processor->last_second = second;
    /* A copy of fixed size needs no call, and the TAG has room for it. */
    memcpy(at, processor->second_text, sizeof processor->second_text);
    return at + processor->second_size;
}

static void build(wg_ais_processor_t *processor, const history_t *history,
                  const wg_ais_label_t *source, wg_bytes_t *datagrams)
{
    const wg_ais_settings_t *settings = processor->settings;
    const wg_ais_message_t *message = &processor->message;
    char digits[sizeof processor->next_id];
    wg_bytes_t id = {0};
    if (message->count > 1 || settings->tags_singles)
        id = settings->keeps_group_id && message->group_id.size
                 ? message->group_id
                 : make_id(processor, history->key[0] ^ (uint64_t)history->time_ns, digits);

    size_t size = 0;
    for (size_t i = 0; i < message->count; i++)
        size += TAG_MAX_BYTES + message->sentences[i].size;
    uint8_t *at = wg_buffer_reserve(&processor->output, size);
    for (size_t i = 0; i < message->count; i++) {
        uint8_t *start = at;
        *at++ = '\\';
        if (i == 0) {
            at = put(at, "c:", 2);
            at = settings->keeps_time && message->time.size
                     ? put(at, message->time.data, message->time.size)
                     : put_second(processor, at, history->time_ns);
            at = put(at, ",s:", 3);
            memcpy(at, source->text, sizeof source->text);
            at += source->size;
            at = id.size ? put(at, ",", 1) : at;
        }
        if (id.size) {
            at = put_number(put(put_number(put(at, "g:", 2), i + 1), "-", 1), message->count);
            at = put(put(at, "-", 1), id.data, id.size);
        }
        uint8_t sum = wg_ais_checksum(wg_bytes(start + 1, (size_t)(at - start - 1)));
        at = put(
            at, (char[]){'*', "0123456789ABCDEF"[sum >> 4], "0123456789ABCDEF"[sum & 15], '\\'}, 4);
        at = put(put(at, message->sentences[i].data, message->sentences[i].size), "\r\n", 2);
        datagrams[i] = wg_bytes(start, (size_t)(at - start));
    }
}

/* What is the same for each message of a frame. */
typedef struct {
    const wg_ais_frame_t *frame;
    wg_bytes_t text, targets;
    bool routed;
} pass_t;

static void deliver(wg_ais_processor_t *processor, const pass_t *pass, const wg_ais_tag_t *tag)
{
    const wg_ais_settings_t *settings = processor->settings;
    const wg_ais_message_t *message = &processor->message;
    history_t history = {{identity_of(processor, message)},
                         .time_ns = pass->frame->hearing.time_ns};
    recall(processor, &history);

    uint8_t targets[WG_AIS_TARGETS_MAX];
    wg_bytes_t datagrams[WG_AIS_FRAGMENTS_MAX];
    wg_ais_output_t output = {message->count, datagrams, wg_bytes(targets, 0), .message = message};
    for (size_t i = 0; i < pass->targets.size; i++) {
        size_t scope = pass->routed ? TARGET_SCOPES + pass->targets.data[i] : GLOBAL_SCOPE;
        if (!suppressor(&history, scope, settings->dedupe_ns))
            targets[output.targets.size++] = pass->targets.data[i];
    }
    const seen_t *fed =
        settings->feeds ? suppressor(&history, FEED_SCOPE, settings->dedupe_ns) : NULL;
    output.fresh = settings->feeds && !fed;
    if (fed && processor->sink.repeated)
        processor->sink.repeated(processor->sink.context, fed->note, message);

    processor->counters[WG_AIS_MESSAGES]++;
    if (pass->routed && !pass->targets.size)
        processor->counters[WG_AIS_DROPPED_UNROUTED]++;
    else if (pass->targets.size ? !output.targets.size : !output.fresh)
        processor->counters[WG_AIS_DROPPED_DUPLICATE]++;
    else
        processor->counters[WG_AIS_OUTPUTS] += message->count;
    if (!output.targets.size && !output.fresh)
        return;

    wg_ais_label_t source = choose_source(processor, pass->frame, pass->text, tag->source);
    build(processor, &history, &source, datagrams);
    remember(processor, &history, &output, pass->routed,
             processor->sink.emit(processor->sink.context, &output));
}

void wg_ais_process(wg_ais_processor_t *processor, const wg_ais_frame_t *frame,
                    const wg_ais_routing_t *routing)
{
    pass_t pass = {
        frame, frame->normalised ? frame->data : wg_ais_normalise(frame->data, &processor->text),
        routing ? wg_ais_routing_match(routing, frame->source)
                : wg_bytes(processor->all_targets, processor->settings->target_count),
        routing != NULL};
    uint64_t *counters = processor->counters;
    counters[WG_AIS_FRAMES]++;
    wg_ais_sentence_t sentence;
    size_t at = 0;
    for (wg_ais_finding_t finding;
         (finding = wg_ais_scan(&processor->settings->syntax, pass.text, &at, &sentence));) {
        counters[finding == WG_AIS_FOUND       ? WG_AIS_SENTENCES
                 : finding == WG_AIS_TRUNCATED ? WG_AIS_DROPPED_TRUNCATED
                 : finding == WG_AIS_MALFORMED ? WG_AIS_DROPPED_MALFORMED
                                               : WG_AIS_DROPPED_CHECKSUM]++;
        if (finding == WG_AIS_FOUND &&
            wg_ais_assemble(&processor->assembler, &sentence, &frame->hearing, counters,
                            &processor->message))
            deliver(processor, &pass, &sentence.tag);
    }
}

wg_bytes_t wg_ais_bare(wg_bytes_t datagram)
{
    wg_bytes_t skipped;
    wg_ais_split(&datagram, '\\', &skipped);
    wg_ais_split(&datagram, '\\', &skipped);
    return datagram;
}
