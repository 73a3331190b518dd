/* The node's end of wiregraph/agent_protocol.h. The board keeps each reading until its route has
 * settled it, and the node stores how far it has come with the records, so a crash of either end
 * of the link neither loses nor repeats one. */
#include "core/base/varint.h"
#include "node/devices/agent.h"
#include "node/devices/packed.h"

/* A board's oscillator may be this slow: one part in so many. */
enum { DRIFT_DIVISOR = 50, STORED_SIZE = 12 };
#define TIME_MASK_US ((UINT64_C(1) << 52) - 1)

static void put_number(wg_buffer_t *out, uint64_t value, size_t size)
{
    wg_le_store(wg_buffer_reserve(out, size), value, size);
    out->size += size;
}

static bool send_number(wg_board_t *board, uint8_t kind, uint64_t value, size_t size)
{
    uint8_t message[9] = {kind};
    wg_le_store(message + 1, value, size);
    return wg_link_supervisor_send(&board->device->supervisor, wg_bytes(message, size + 1));
}

static wg_bytes_t store_key(wg_board_t *board)
{
    board->scratch.size = 0;
    wg_buffer_printf(&board->scratch, "devices/%s", board->device->plan->name);
    return wg_buffer_bytes(&board->scratch);
}

static void save(wg_board_t *board)
{
    uint8_t value[STORED_SIZE];
    wg_le_store(value, board->token, 8);
    wg_le_store(value + 8, board->next, 4);
    wg_store_put(board->device->node->store, store_key(board), wg_bytes(value, sizeof value));
    board->saved = board->next;
    board->token_unsaved = false;
}

static int64_t least_offset(const wg_board_t *board, int64_t at_ns)
{
    return board->offset_ns - (at_ns - board->offset_at_ns) / DRIFT_DIVISOR;
}

/* A message is never younger than it says, so each gives a lower bound of the board's clock. */
static void hear_clock(wg_board_t *board, const uint8_t *time, bool first)
{
    int64_t now_ns = board->device->node->loop->now_ns;
    int64_t offset_ns = WG_US(wg_le_load(time, 8) & TIME_MASK_US) - now_ns;
    board->offset_ns = first ? offset_ns : WG_MAX(offset_ns, least_offset(board, now_ns));
    board->offset_at_ns = now_ns;
}

bool wg_board_send(void *context, const wg_order_t *order)
{
    const wg_board_channel_t *channel = context;
    wg_board_t *board = channel->board;
    uint64_t deadline_us = UINT64_MAX;
    if (order->expires_ns != WG_NEVER)
        deadline_us =
            (uint64_t)WG_MAX(order->expires_ns + least_offset(board, order->expires_ns), 0) / 1000;
    board->scratch.size = 0;
    put_number(&board->scratch, WG_AGENT_COMMAND, 1);
    put_number(&board->scratch, (uint64_t)channel->number, 1);
    put_number(&board->scratch, order->id, 4);
    put_number(&board->scratch, deadline_us, 8);
    wg_packed_encode(channel->spec.schema, order->values, &board->scratch);
    if (board->scratch.size <= board->command_max_bytes)
        return wg_link_supervisor_send(&board->device->supervisor,
                                       wg_buffer_bytes(&board->scratch));
    wg_binding_answer(channel->binding, order->id, WG_OUTCOME_REJECTED,
                      wg_text("it is too long for the board"));
    return true;
}

static bool is_retained(const wg_board_channel_t *channel)
{
    const wg_descriptor_t *descriptor =
        wg_mesh_descriptor(channel->board->device->node->mesh, &channel->spec.route);
    return !channel->binding && descriptor && descriptor->retention.retained;
}

/* The stored place stands for all of the board's retained routes. So once one of them has had room
 * for its readings, those of the others are staged too, and the place with them. */
static void keep_place(wg_board_t *board, bool closing)
{
    bool begun = closing, whole = true, retained = false;
    WG_LIST_EACH (wg_board_channel_t, channel, &board->channels, link) {
        if (!channel->binding)
            wg_spout_flush(&channel->spout);
        if (is_retained(channel))
            begun |= wg_writer_state(channel->spout.writer)->accepted != channel->staged;
    }
    WG_LIST_EACH (wg_board_channel_t, channel, &board->channels, link) {
        if (!is_retained(channel))
            continue;
        if (begun)
            wg_writer_flush(channel->spout.writer);
        const wg_write_state_t *state = wg_writer_state(channel->spout.writer);
        whole &= state->accepted == state->written || state->failed;
        channel->staged = state->accepted;
        retained = true;
    }
    if (whole && (board->token_unsaved || ((retained || closing) && board->saved != board->next)))
        save(board);
}

static void progress(void *context)
{
    wg_board_t *board = context;
    keep_place(board, false);
    bool settled = true;
    WG_LIST_EACH (wg_board_channel_t, channel, &board->channels, link) {
        if (channel->binding)
            continue;
        const wg_write_state_t *state = wg_writer_state(channel->spout.writer);
        settled &= state->settled >= channel->awaited || state->failed;
    }
    if (!settled || !board->positioned)
        return;
    if (board->confirmed != board->checkpoint &&
        send_number(board, WG_AGENT_CONFIRM, board->checkpoint, 4))
        board->confirmed = board->checkpoint;
    if (board->checkpoint == board->next)
        return;
    board->checkpoint = board->next;
    WG_LIST_EACH (wg_board_channel_t, channel, &board->channels, link)
        channel->awaited = channel->binding ? 0 : wg_writer_state(channel->spout.writer)->written;
    wg_task_soon(&board->progress);
}

static bool take_greeting(wg_board_t *board, wg_bytes_t body)
{
    if (body.size < 19 || body.data[0] != WG_AGENT_PROTOCOL || board->greeted) {
        wg_link_supervisor_drop(&board->device->supervisor,
                                "it speaks another version of the agent protocol");
        return false;
    }
    uint64_t token = wg_le_load(body.data + 1, 8);
    board->rebooted = token != board->token;
    if (board->rebooted) {
        /* What it had not yet sent went with its memory. */
        WG_LIST_EACH (wg_board_channel_t, channel, &board->channels, link) {
            wg_spout_outage(&channel->spout);
            channel->last_ns = WG_NO_TIME;
        }
        board->token = token;
        board->next = 0;
        board->token_unsaved = true;
        wg_task_soon(&board->progress);
    }
    board->greeted = true;
    board->positioned = false;
    board->command_max_bytes = wg_le_load(body.data + 17, 2);
    hear_clock(board, body.data + 9, true);
    return true;
}

static bool take_position(wg_board_t *board, wg_bytes_t body)
{
    if (body.size < 12)
        return false;
    board->arriving = (uint32_t)wg_le_load(body.data, 4);
    board->entry_us = wg_le_load(body.data + 4, 8);
    /* It may be ahead: the place is not stored for unretained routes. */
    if ((board->rebooted && !board->positioned) || (int32_t)(board->arriving - board->next) > 0)
        board->next = board->arriving;
    if (!board->positioned)
        board->checkpoint = board->confirmed = board->arriving;
    board->positioned = true;
    return true;
}

static bool publish(wg_board_t *board, wg_board_channel_t *channel, wg_bytes_t packed, bool timed)
{
    wg_loop_t *loop = board->device->node->loop;
    wg_value_t values[WG_FIELDS_MAX];
    if (!wg_packed_decode(channel->spec.schema, packed, values))
        return false;
    board->scratch.size = 0;
    wg_schema_encode(channel->spec.schema, values, &board->scratch);
    wg_record_t record = wg_record(wg_buffer_bytes(&board->scratch));
    record.taints = channel->taints | (timed ? 0 : WG_TIME_UNKNOWN);
    if (timed)
        record.device_ns = WG_US(board->entry_us & TIME_MASK_US);
    /* For a reading that waited on the board, its arrival would be a poor event time. */
    int64_t taken_ns = timed ? record.device_ns - board->offset_ns : loop->now_ns;
    const wg_descriptor_t *descriptor = wg_writer_state(channel->spout.writer)->descriptor;
    if (loop->now_ns - taken_ns > WG_SECONDS(1) && loop->utc_offset_ns != WG_NO_TIME &&
        !(descriptor && *descriptor->time.field)) {
        record.logical_ns = taken_ns + loop->utc_offset_ns;
        record.taints |= WG_TIME_ESTIMATED;
    }
    wg_spout_add(&channel->spout, &record, NULL, 0);
    channel->last_ns = loop->now_ns;
    return true;
}

static bool take_entry(wg_board_t *board, uint8_t head, wg_bytes_t body)
{
    int kind = head & ~WG_AGENT_MAX_CHANNELS;
    wg_board_channel_t *channel = board->numbered[head & WG_AGENT_MAX_CHANNELS];
    if (!board->positioned || body.size < (kind == WG_AGENT_READING ? 3u
                                           : kind == WG_AGENT_LOSS  ? 4u
                                                                    : 0u))
        return false;
    if (kind == WG_AGENT_READING) {
        board->entry_us += wg_le_load(body.data, 3);
        body = wg_bytes(body.data + 3, body.size - 3);
    }
    wg_task_soon(&board->progress);
    if (board->arriving++ != board->next)
        return true; /* Sent again after a break. */
    board->next++;
    if (!channel || channel->binding)
        return false;
    wg_link_supervisor_heard(&board->device->supervisor);
    if (kind != WG_AGENT_LOSS && publish(board, channel, body, kind == WG_AGENT_READING))
        return true;
    wg_spout_gap(&channel->spout, kind == WG_AGENT_LOSS
                                      ? (wg_gap_t){WG_GAP_OVERFLOW, wg_le_load(body.data, 4)}
                                      : (wg_gap_t){WG_GAP_LINK, 1});
    return kind == WG_AGENT_LOSS;
}

static bool take_news(wg_board_t *board, uint8_t kind, wg_bytes_t body)
{
    static const wg_outcome_t OUTCOMES[] = {0, WG_OUTCOME_APPLIED, WG_OUTCOME_REJECTED,
                                            WG_OUTCOME_EXPIRED};
    const wg_board_channel_t *channel =
        body.size ? board->numbered[body.data[0] & WG_AGENT_MAX_CHANNELS] : NULL;
    if (!channel || !channel->binding)
        return false;
    wg_link_supervisor_heard(&board->device->supervisor);
    wg_value_t values[WG_FIELDS_MAX];
    if (kind == WG_AGENT_REPORT &&
        wg_packed_decode(channel->spec.state, wg_bytes(body.data + 1, body.size - 1), values))
        wg_binding_report(channel->binding, values, 0, NULL);
    else if (kind == WG_AGENT_RESULT && body.size >= 6 && body.data[5] &&
             body.data[5] < WG_COUNT(OUTCOMES))
        wg_binding_answer(channel->binding, (uint32_t)wg_le_load(body.data + 1, 4),
                          OUTCOMES[body.data[5]],
                          wg_text(body.data[5] == WG_AGENT_APPLIED ? "" : "by the board"));
    else
        return false;
    return true;
}

static bool take_message(wg_board_t *board, uint8_t kind, wg_bytes_t body)
{
    wg_error_t error;
    if (kind == WG_AGENT_GREETING)
        return take_greeting(board, body);
    if (!board->greeted)
        return false;
    switch (kind) {
    case WG_AGENT_CHANNEL:
        if (wg_board_announce(board, body, &error) == WG_OK)
            return true;
        wg_log(board->device->node->loop, WG_LOG_WARNING, "device %s: %s",
               board->device->plan->name, error.message);
        return false;
    case WG_AGENT_POSITION:
        return take_position(board, body);
    case WG_AGENT_CLOCK:
        if (body.size >= 8)
            hear_clock(board, body.data, false);
        return body.size >= 8;
    default:
        return kind < WG_AGENT_GREETING ? take_entry(board, kind, body)
                                        : take_news(board, kind, body);
    }
}

static void on_received(void *driver, wg_bytes_t message)
{
    wg_board_t *board = driver;
    if (!message.size ||
        !take_message(board, message.data[0], wg_bytes(message.data + 1, message.size - 1)))
        ++*board->refused;
}

static void on_writable(void *driver)
{
    wg_board_t *board = driver;
    wg_task_soon(&board->progress);
    WG_LIST_EACH (wg_board_channel_t, channel, &board->channels, link) {
        if (channel->binding)
            wg_binding_link(channel->binding, channel->number >= 0);
    }
}

static void on_link(void *driver, bool up)
{
    wg_board_t *board = driver;
    board->greeted = board->positioned = false;
    memset(board->numbered, 0, sizeof board->numbered);
    WG_LIST_EACH (wg_board_channel_t, channel, &board->channels, link)
        channel->number = -1;
    on_writable(board);
    if (up)
        send_number(board, WG_AGENT_WELCOME, wg_random(board->device->node->loop) | 1, 8);
}

static void *create(wg_device_t *device)
{
    wg_board_t *board = WG_NEW(wg_board_t);
    board->device = device;
    board->refused =
        wg_counter(device->node->loop, "device_messages_refused_total{%s}", device->label);
    wg_task_init(&board->progress, device->node->loop, progress, board);
    wg_buffer_t value = {0};
    if (wg_store_get(device->node->store, store_key(board), &value) == WG_OK &&
        value.size >= STORED_SIZE) {
        board->token = wg_le_load(value.data, 8);
        board->next = board->saved = (uint32_t)wg_le_load(value.data + 8, 4);
    }
    wg_buffer_free(&value);
    wg_board_open_channels(board);
    return board;
}

static void report(void *driver, wg_facts_t *facts)
{
    const wg_board_t *board = driver;
    WG_LIST_EACH (wg_board_channel_t, channel, &board->channels, link) {
        wg_device_route_facts(board->device, &channel->spec.route, channel->last_ns, facts);
        if (channel->binding)
            wg_binding_facts(channel->binding, facts);
    }
}

static void drain(void *driver)
{
    wg_board_t *board = driver;
    keep_place(board, true);
    progress(board);
    WG_LIST_EACH (wg_board_channel_t, channel, &board->channels, link) {
        if (channel->binding)
            wg_binding_drain(channel->binding);
    }
}

static void destroy(void *driver)
{
    wg_board_t *board = driver;
    WG_LIST_EACH (wg_board_channel_t, channel, &board->channels, link)
        wg_board_close_channel(channel);
    wg_task_cancel(&board->progress);
    wg_buffer_free(&board->scratch);
    free(board);
}

const wg_driver_t wg_agent_driver = {create, on_link, on_writable, on_received,
                                     report, drain,   destroy};
