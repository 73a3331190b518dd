/* The agent's log: numbered entries that wait for the node to confirm them. */
#pragma once

#include <wiregraph/agent.h>

/* An entry is its size, its kind and channel, its time, and its values. */
enum {
    ENTRY_SIZE = 0,
    ENTRY_HEAD,
    ENTRY_TIME,
    ENTRY_VALUES = ENTRY_TIME + 8,
    ENTRY_MAX = ENTRY_VALUES + WG_AGENT_MAX_VALUES
};

/* Finds what an earlier boot left in flash. */
void wg_agent_log_open(wg_agent_t *agent);
/* False if the ring is full. The caller excludes interrupts. */
bool wg_agent_log_append(wg_agent_t *agent, uint8_t head, uint64_t time_us, const void *values,
                         size_t size);
/* Copies the next entry to send; false if there is none. One that a power cut tore has size 0. */
bool wg_agent_log_peek(wg_agent_t *agent, uint8_t entry[ENTRY_MAX]);
void wg_agent_log_advance(wg_agent_t *agent, const uint8_t entry[ENTRY_MAX]);
/* Sends from the oldest again. */
void wg_agent_log_rewind(wg_agent_t *agent);
/* Forgets the entries before that number. */
void wg_agent_log_confirm(wg_agent_t *agent, uint32_t number);
/* Moves the ring's entries to flash, as far as they fit. Only after a rewind. */
void wg_agent_log_spill(wg_agent_t *agent);

/* Once the ring is empty, stages the count of readings that found no room in it. */
void wg_agent_stage_losses(wg_agent_t *agent);

static inline void exclude(const wg_agent_t *agent, bool begin)
{
    if (agent->spec.board->exclude)
        agent->spec.board->exclude(begin);
}
