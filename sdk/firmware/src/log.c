#include "log.h"

#include "bytes.h"

/* The first byte of a slot of flash. It is programmed after the entry, and each step only clears
 * bits. The slots that are TORN or KEPT form one run, which wraps. */
enum { BLANK = 0xff, KEPT = 0x7f, TORN = 0x3f, SPENT = 0x00 };

static uint32_t slot_count(const wg_flash_t *flash)
{
    return flash->pages * (flash->page_bytes / flash->slot_bytes);
}

static uint32_t slot_address(const wg_flash_t *flash, uint32_t slot)
{
    return slot % slot_count(flash) * flash->slot_bytes;
}

static uint8_t byte_of(const wg_flash_t *flash, uint32_t slot, uint32_t index)
{
    uint8_t byte;
    flash->read(slot_address(flash, slot) + index, &byte, 1);
    return byte;
}

static bool is_held(const wg_flash_t *flash, uint32_t slot)
{
    uint8_t state = byte_of(flash, slot, 0);
    return state == KEPT || state == TORN;
}

static void mark(const wg_flash_t *flash, uint32_t slot, uint8_t state)
{
    flash->program(slot_address(flash, slot), &state, 1);
}

void wg_agent_log_open(wg_agent_t *agent)
{
    const wg_flash_t *flash = agent->spec.flash;
    wg_agent_log_t *log = &agent->log;
    uint32_t count = flash ? slot_count(flash) : 0;
    for (uint32_t slot = 0; slot < count && !log->flash_count; slot++) {
        if (is_held(flash, slot + count - 1))
            continue;
        while (is_held(flash, slot + log->flash_count))
            log->flash_count++;
        log->flash_head = log->flash_count ? slot : 0;
    }
    uint32_t tail = log->flash_head + log->flash_count;
    if (log->flash_count && slot_address(flash, tail) % flash->page_bytes &&
        byte_of(flash, tail, 1) != BLANK) {
        mark(flash, tail, TORN);
        log->flash_count++;
    }
    log->inherited = log->flash_count;
}

static uint8_t *ring_at(const wg_agent_t *agent, size_t offset)
{
    return &agent->spec.ring[(agent->log.head + offset) % agent->spec.ring_bytes];
}

bool wg_agent_log_append(wg_agent_t *agent, uint8_t head, uint64_t time_us, const void *values,
                         size_t size)
{
    wg_agent_log_t *log = &agent->log;
    if (ENTRY_VALUES + size > agent->spec.ring_bytes - log->used)
        return false;
    uint8_t start[ENTRY_VALUES] = {(uint8_t)(ENTRY_VALUES + size), head};
    store(start + ENTRY_TIME, time_us, 8);
    for (size_t i = 0; i < ENTRY_VALUES + size; i++)
        *ring_at(agent, log->used++) =
            i < ENTRY_VALUES ? start[i] : ((const uint8_t *)values)[i - ENTRY_VALUES];
    return true;
}

static bool read_ring(wg_agent_t *agent, size_t offset, uint8_t entry[ENTRY_MAX])
{
    exclude(agent, true);
    bool present = offset < agent->log.used;
    exclude(agent, false);
    if (!present)
        return false;
    entry[ENTRY_SIZE] = *ring_at(agent, offset);
    for (size_t i = 1; i < entry[ENTRY_SIZE]; i++)
        entry[i] = *ring_at(agent, offset + i);
    return true;
}

static void pop_ring(wg_agent_t *agent, size_t size)
{
    exclude(agent, true);
    agent->log.head = (agent->log.head + size) % agent->spec.ring_bytes;
    agent->log.used -= size;
    exclude(agent, false);
}

bool wg_agent_log_peek(wg_agent_t *agent, uint8_t entry[ENTRY_MAX])
{
    const wg_flash_t *flash = agent->spec.flash;
    const wg_agent_log_t *log = &agent->log;
    if (log->sent - log->first >= log->flash_count)
        return read_ring(agent, log->cursor, entry);
    uint32_t slot = log->flash_head + (log->sent - log->first), size = byte_of(flash, slot, 1);
    entry[ENTRY_SIZE] = 0;
    if (byte_of(flash, slot, 0) == KEPT && size >= ENTRY_VALUES && size <= ENTRY_MAX &&
        size < flash->slot_bytes)
        flash->read(slot_address(flash, slot) + 1, entry, size);
    return true;
}

void wg_agent_log_advance(wg_agent_t *agent, const uint8_t entry[ENTRY_MAX])
{
    wg_agent_log_t *log = &agent->log;
    if (log->sent++ - log->first >= log->flash_count)
        log->cursor += entry[ENTRY_SIZE];
}

void wg_agent_log_rewind(wg_agent_t *agent)
{
    agent->log.sent = agent->log.first;
    agent->log.cursor = 0;
}

void wg_agent_log_confirm(wg_agent_t *agent, uint32_t number)
{
    wg_agent_log_t *log = &agent->log;
    if (number - log->first > log->sent - log->first)
        return;
    for (; log->first != number; log->first++) {
        if (log->flash_count) {
            mark(agent->spec.flash, log->flash_head, SPENT);
            log->flash_head = (log->flash_head + 1) % slot_count(agent->spec.flash);
            log->flash_count--;
            log->inherited -= log->inherited > 0;
        } else {
            size_t size = *ring_at(agent, 0);
            log->cursor -= size;
            pop_ring(agent, size);
        }
    }
}

void wg_agent_log_spill(wg_agent_t *agent)
{
    const wg_flash_t *flash = agent->spec.flash;
    wg_agent_log_t *log = &agent->log;
    uint8_t entry[ENTRY_MAX];
    /* A page's worth stays free, so that the page to erase never holds the oldest entry. */
    while (flash &&
           log->flash_count + flash->page_bytes / flash->slot_bytes + 1 < slot_count(flash) &&
           read_ring(agent, 0, entry) && entry[ENTRY_SIZE] < flash->slot_bytes) {
        uint32_t slot = log->flash_head + log->flash_count, address = slot_address(flash, slot);
        if (address % flash->page_bytes == 0)
            flash->erase(address / flash->page_bytes);
        flash->program(address + 1, entry, entry[ENTRY_SIZE]);
        mark(flash, slot, KEPT);
        log->flash_count++;
        pop_ring(agent, entry[ENTRY_SIZE]);
    }
}
