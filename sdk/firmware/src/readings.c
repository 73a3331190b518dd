/* What may run in an interrupt handler. */
#include <wiregraph/agent_protocol.h>

#include "bytes.h"
#include "log.h"

/* The caller excludes interrupts. */
static bool stage_loss(wg_agent_t *agent, uint8_t channel)
{
    wg_agent_slot_t *slot = &agent->spec.slots[channel];
    uint8_t count[4];
    store(count, slot->lost, sizeof count);
    if (slot->lost && wg_agent_log_append(agent, WG_AGENT_LOSS | channel, 0, count, sizeof count))
        slot->lost = 0;
    return !slot->lost;
}

void wg_agent_stage_losses(wg_agent_t *agent)
{
    exclude(agent, true);
    for (uint8_t channel = 0; channel < agent->spec.channel_count && !agent->log.used; channel++)
        stage_loss(agent, channel);
    exclude(agent, false);
}

bool wg_agent_publish(wg_agent_t *agent, uint8_t channel, const void *values, size_t size)
{
    if (channel >= agent->spec.channel_count)
        return false;
    uint64_t now_us = agent->spec.board->now_us();
    wg_agent_slot_t *slot = &agent->spec.slots[channel];
    exclude(agent, true);
    size_t needed = ENTRY_VALUES + size + (slot->lost ? ENTRY_VALUES + 4 : 0);
    bool staged = size <= WG_AGENT_MAX_VALUES &&
                  needed <= agent->spec.ring_bytes - agent->log.used &&
                  stage_loss(agent, channel) &&
                  wg_agent_log_append(agent, WG_AGENT_READING | channel, now_us, values, size);
    slot->lost += !staged;
    exclude(agent, false);
    return staged;
}

static bool aggregate(wg_agent_t *agent, uint8_t channel, int32_t value)
{
    wg_agent_slot_t *slot = &agent->spec.slots[channel];
    slot->least = slot->count && slot->least < value ? slot->least : value;
    slot->most = slot->count && slot->most > value ? slot->most : value;
    slot->sum = (slot->count ? slot->sum : 0) + value;
    if (++slot->count < agent->spec.channels[channel].window)
        return true;
    uint8_t values[12];
    store(values, (uint32_t)slot->least, 4);
    store(values + 4, (uint32_t)(slot->sum / slot->count), 4);
    store(values + 8, (uint32_t)slot->most, 4);
    slot->count = 0;
    return wg_agent_publish(agent, channel, values, sizeof values);
}

bool wg_agent_sample(wg_agent_t *agent, uint8_t channel, int32_t value)
{
    if (channel >= agent->spec.channel_count)
        return false;
    if (agent->spec.channels[channel].window)
        return aggregate(agent, channel, value);
    wg_agent_slot_t *slot = &agent->spec.slots[channel];
    int64_t change = value - slot->sum;
    if (slot->sampled && (change < 0 ? -change : change) < agent->spec.channels[channel].deadband)
        return true;
    uint8_t values[4];
    store(values, (uint32_t)value, sizeof values);
    slot->sum = value;
    slot->sampled = wg_agent_publish(agent, channel, values, sizeof values);
    return slot->sampled;
}

void wg_agent_report(wg_agent_t *agent, uint8_t channel)
{
    if (channel < agent->spec.channel_count && agent->spec.channels[channel].apply)
        agent->spec.slots[channel].report_due = true;
}
