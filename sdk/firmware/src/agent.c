/* The session with the node. */
#include <wiregraph/agent_protocol.h>

#include "bytes.h"
#include "log.h"

enum { UNWELCOMED, GREETING, ANNOUNCING, STREAMING };
enum { COMMAND_HEAD = 14, STEP_LIMIT_US = 1 << 24, DEFAULT_TIMEOUT_MS = 20000 };

static uint64_t now_us(const wg_agent_t *agent)
{
    return agent->spec.board->now_us();
}

static bool transmit(void *context, const uint8_t *frame, size_t size)
{
    const wg_agent_t *agent = context;
    if (agent->spec.datagrams)
        return agent->spec.board->write(frame, size);
    uint8_t stuffed[WG_COBS_BYTES(WG_AGENT_MAX_MTU)];
    return agent->spec.board->write(stuffed, wg_cobs_encode(frame, size, stuffed));
}

static void on_session(void *context, bool up)
{
    (void)up;
    wg_agent_t *agent = context;
    agent->stage = UNWELCOMED;
    agent->announced = 0;
    agent->positioned = false;
    agent->out_size = agent->out_sent = 0;
    wg_agent_log_rewind(agent);
}

/* The node sends a command again until it hears the result, so a repeat only repeats that. */
static void obey(wg_agent_t *agent, const uint8_t *message, size_t size)
{
    if (size < COMMAND_HEAD || message[1] >= agent->spec.channel_count)
        return;
    const wg_agent_channel_t *channel = &agent->spec.channels[message[1]];
    wg_agent_slot_t *slot = &agent->spec.slots[message[1]];
    uint32_t id = (uint32_t)load(message + 2, 4);
    if (!channel->apply)
        return;
    if (id != slot->last_id || !channel->action) {
        slot->last_id = id;
        slot->result = now_us(agent) > load(message + 6, 8) ? WG_AGENT_EXPIRED
                       : channel->apply(message + COMMAND_HEAD, size - COMMAND_HEAD)
                           ? WG_AGENT_APPLIED
                           : WG_AGENT_REFUSED;
    }
    slot->result_due = slot->report_due = true;
    slot->reported = false;
}

static void deliver(void *context, const uint8_t *message, size_t size)
{
    wg_agent_t *agent = context;
    if (message[0] == WG_AGENT_WELCOME && size >= 9 && agent->stage == UNWELCOMED) {
        agent->token = agent->token ? agent->token : load(message + 1, 8);
        agent->stage = GREETING;
    } else if (message[0] == WG_AGENT_CONFIRM && size >= 5) {
        wg_agent_log_confirm(agent, (uint32_t)load(message + 1, 4));
    } else if (message[0] == WG_AGENT_COMMAND) {
        obey(agent, message, size);
    }
}

static void put(wg_agent_t *agent, uint64_t value, size_t size)
{
    store(agent->out + agent->out_size, value, size);
    agent->out_size += size;
}

static void put_bytes(wg_agent_t *agent, const void *bytes, size_t size)
{
    copy_bytes(agent->out + agent->out_size, bytes, size);
    agent->out_size += size;
}

/* With its NUL. */
static size_t size_of(const char *text)
{
    size_t size = 1;
    while (text && text[size - 1])
        size++;
    return size;
}

static void put_greeting(wg_agent_t *agent)
{
    agent->clock_us = now_us(agent);
    put(agent, WG_AGENT_GREETING | WG_AGENT_PROTOCOL << 8, 2);
    put(agent, agent->token, 8);
    put(agent, agent->clock_us, 8);
    put(agent, sizeof agent->in, 2);
    agent->stage = ANNOUNCING;
}

static void put_announcement(wg_agent_t *agent)
{
    uint8_t number = agent->announced++;
    const wg_agent_channel_t *channel = &agent->spec.channels[number];
    put(agent, WG_AGENT_CHANNEL | number << 8, 2);
    put(agent,
        (channel->action ? WG_AGENT_ACTION : 0) | (channel->window     ? WG_AGENT_COALESCED
                                                   : channel->deadband ? WG_AGENT_SAMPLED
                                                                       : 0),
        1);
    put_bytes(agent, channel->route, size_of(channel->route));
    put_bytes(agent, channel->fields, size_of(channel->fields));
    put_bytes(agent, channel->state_fields ? channel->state_fields : "",
              size_of(channel->state_fields));
    wg_agent_report(agent, number);
    if (agent->announced == agent->spec.channel_count)
        agent->stage = STREAMING;
}

/* The state goes before the result, so that the shadow is right when a write is answered. */
static bool put_news(wg_agent_t *agent)
{
    for (uint8_t number = 0; number < agent->spec.channel_count; number++) {
        const wg_agent_channel_t *channel = &agent->spec.channels[number];
        wg_agent_slot_t *slot = &agent->spec.slots[number];
        bool reports = slot->report_due && !(slot->result_due && slot->reported);
        if (reports) {
            slot->report_due = false;
            put(agent, WG_AGENT_REPORT | number << 8, 2);
            put_bytes(agent, channel->state, channel->state_size);
        } else if (slot->result_due) {
            slot->result_due = false;
            put(agent, WG_AGENT_RESULT | number << 8, 2);
            put(agent, slot->last_id, 4);
            put(agent, slot->result, 1);
        } else {
            continue;
        }
        slot->reported = reports;
        return true;
    }
    return false;
}

static bool put_entry(wg_agent_t *agent)
{
    wg_agent_log_t *log = &agent->log;
    uint8_t entry[ENTRY_MAX];
    if (!wg_agent_log_peek(agent, entry))
        return false;
    bool timed = entry[ENTRY_SIZE] && entry[ENTRY_HEAD] < WG_AGENT_OLD_READING &&
                 log->sent - log->first >= log->inherited;
    uint64_t time_us = timed ? load(entry + ENTRY_TIME, 8) : agent->entry_us;
    if (!agent->positioned || time_us - agent->entry_us >= STEP_LIMIT_US) {
        put(agent, WG_AGENT_POSITION, 1);
        put(agent, log->sent, 4);
        put(agent, time_us, 8);
        agent->positioned = true;
    } else if (!entry[ENTRY_SIZE]) {
        put(agent, WG_AGENT_OLD_READING | WG_AGENT_MAX_CHANNELS, 1); /* Of no channel. */
        wg_agent_log_advance(agent, entry);
    } else {
        put(agent,
            entry[ENTRY_HEAD] |
                (timed || entry[ENTRY_HEAD] & WG_AGENT_LOSS ? 0 : WG_AGENT_OLD_READING),
            1);
        put(agent, time_us - agent->entry_us, timed ? 3 : 0);
        put_bytes(agent, entry + ENTRY_VALUES, entry[ENTRY_SIZE] - (size_t)ENTRY_VALUES);
        wg_agent_log_advance(agent, entry);
    }
    agent->entry_us = time_us;
    return true;
}

/* Fills `out` with the most urgent message; false if there is none. */
static bool compose(wg_agent_t *agent)
{
    agent->out_size = agent->out_sent = 0;
    if (agent->stage == GREETING) {
        put_greeting(agent);
    } else if (agent->stage == ANNOUNCING) {
        put_announcement(agent);
    } else if (agent->stage != STREAMING) {
        return false;
    } else if (now_us(agent) - agent->clock_us >= agent->arq.spec.timeout_ms * UINT64_C(250)) {
        agent->clock_us = now_us(agent);
        put(agent, WG_AGENT_CLOCK, 1);
        put(agent, agent->clock_us, 8);
    } else {
        return put_news(agent) || put_entry(agent);
    }
    return true;
}

static void receive(wg_agent_t *agent, uint32_t now_ms)
{
    uint8_t bytes[WG_AGENT_MAX_MTU];
    for (size_t count; (count = agent->spec.board->read(bytes, sizeof bytes));) {
        if (agent->spec.datagrams)
            wg_arq_receive(&agent->arq, bytes, count, now_ms);
        for (size_t i = 0; i < count && !agent->spec.datagrams; i++) {
            size_t size = wg_cobs_decode(&agent->cobs, bytes[i]);
            if (size)
                wg_arq_receive(&agent->arq, agent->frame, size, now_ms);
        }
    }
}

uint32_t wg_agent_poll(wg_agent_t *agent)
{
    uint32_t now_ms = (uint32_t)(now_us(agent) / 1000);
    receive(agent, now_ms);
    if (agent->stage == UNWELCOMED)
        wg_agent_log_spill(agent);
    else
        wg_agent_stage_losses(agent);
    while (agent->out_sent < agent->out_size || compose(agent)) {
        agent->out_sent += wg_arq_write(&agent->arq, agent->out + agent->out_sent,
                                        agent->out_size - agent->out_sent);
        if (agent->out_sent < agent->out_size)
            break;
    }
    return wg_arq_poll(&agent->arq, now_ms);
}

bool wg_agent_connected(const wg_agent_t *agent)
{
    return agent->stage == STREAMING;
}

static bool is_sound(const wg_agent_spec_t *spec)
{
    const wg_flash_t *flash = spec->flash;
    bool sound = spec->channel_count && spec->channel_count <= WG_AGENT_MAX_CHANNELS &&
                 spec->ring_bytes > ENTRY_VALUES && spec->mtu >= WG_ARQ_MIN_MTU &&
                 spec->mtu <= WG_AGENT_MAX_MTU && spec->window &&
                 spec->window <= WG_ARQ_MAX_WINDOW && !(spec->window & (spec->window - 1)) &&
                 (!flash || (flash->pages >= 2 && flash->slot_bytes > ENTRY_VALUES + 4 &&
                             flash->page_bytes && flash->page_bytes % flash->slot_bytes == 0));
    for (size_t i = 0; i < spec->channel_count && sound; i++) {
        const wg_agent_channel_t *channel = &spec->channels[i];
        sound = channel->route && channel->fields && channel->state_size <= WG_AGENT_MAX_VALUES &&
                3 + size_of(channel->route) + size_of(channel->fields) +
                        size_of(channel->state_fields) <=
                    WG_AGENT_MAX_MESSAGE;
    }
    return sound;
}

bool wg_agent_init(wg_agent_t *agent, const wg_agent_spec_t *spec)
{
    if (!is_sound(spec))
        return false;
    *agent = (wg_agent_t){.spec = *spec, .cobs = {agent->frame, sizeof agent->frame}};
    for (size_t i = 0; i < spec->channel_count; i++)
        spec->slots[i] = (wg_agent_slot_t){0};
    uint32_t timeout_ms = spec->timeout_ms ? spec->timeout_ms : DEFAULT_TIMEOUT_MS;
    wg_arq_spec_t arq = {.mtu = spec->mtu,
                         .window = spec->window,
                         .round_trip_ms = timeout_ms / 40,
                         .timeout_ms = timeout_ms,
                         .slots = spec->frame_slots,
                         .frames = spec->frames,
                         .message = agent->in,
                         .message_capacity = sizeof agent->in,
                         .transmit = transmit,
                         .deliver = deliver,
                         .session = on_session,
                         .context = agent};
    wg_arq_init(&agent->arq, &arq, spec->seed);
    wg_agent_log_open(agent);
    return true;
}
