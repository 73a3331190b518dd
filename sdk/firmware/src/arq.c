#include <wiregraph/arq.h>

#include "bytes.h"

/* The first byte of a frame. */
enum { SEEKING = 1, MET, ACK, LAST_FRAGMENT, FRAGMENT };
enum { HEAD = 2, CHECK = 4, HELLO_SIZE = 16, ACK_SIZE = 10, LEAST_RETRY_MS = 30 };

/* The CRC-32 of zlib, four bits at a time. */
static uint32_t crc32_add(uint32_t crc, const uint8_t *data, size_t size)
{
    static const uint32_t TABLE[16] = {0x00000000, 0x1db71064, 0x3b6e20c8, 0x26d930ac,
                                       0x76dc4190, 0x6b6b51f4, 0x4db26158, 0x5005713c,
                                       0xedb88320, 0xf00f9344, 0xd6d6a3e8, 0xcb61b38c,
                                       0x9b64c2b0, 0x86d3d2d4, 0xa00ae278, 0xbdbdf21c};
    crc = ~crc;
    for (size_t i = 0; i < size; i++) {
        crc ^= data[i];
        crc = crc >> 4 ^ TABLE[crc & 15];
        crc = crc >> 4 ^ TABLE[crc & 15];
    }
    return ~crc;
}

/* The checksum also covers both ends' ids and the whole frame number, which are not sent. So a
 * frame of another session, or of an earlier lap of the one-byte number, fails it. */
static uint32_t checksum(uint32_t from, uint32_t to, uint32_t number, const uint8_t *frame,
                         size_t size)
{
    uint8_t unsent[12];
    store(unsent, from, 4);
    store(unsent + 4, to, 4);
    store(unsent + 8, number, 4);
    return crc32_add(crc32_add(0, unsent, sizeof unsent), frame, size - CHECK);
}

static void seal(const wg_arq_t *arq, uint8_t kind, uint32_t number, uint8_t *frame, size_t size)
{
    frame[0] = kind;
    frame[1] = (uint8_t)number;
    store(frame + size - CHECK, checksum(arq->local, arq->peer, number, frame, size), CHECK);
}

static size_t outgoing(const wg_arq_t *arq, uint32_t number)
{
    return number & (arq->spec.window - 1u);
}

static size_t incoming(const wg_arq_t *arq, uint32_t number)
{
    return arq->spec.window + outgoing(arq, number);
}

static uint8_t *frame_at(const wg_arq_t *arq, size_t slot)
{
    return arq->spec.frames + slot * arq->spec.mtu;
}

void wg_arq_reset(wg_arq_t *arq)
{
    bool was_up = arq->up;
    do
        arq->local = arq->local * 1664525u + 1013904223u;
    while (!arq->local);
    arq->former_peer = arq->peer;
    arq->peer = arq->next = arq->acked = arq->expected = arq->order = arq->acked_order = 0;
    arq->up = arq->ack_due = arq->measured = false;
    arq->hello_due = true;
    arq->message_size = 0;
    arq->smoothed_ms = arq->retry_ms = arq->spec.round_trip_ms;
    for (size_t i = 0; i < 2 * (size_t)arq->spec.window; i++)
        arq->spec.slots[i].size = 0;
    if (was_up)
        arq->spec.session(arq->spec.context, false);
}

void wg_arq_init(wg_arq_t *arq, const wg_arq_spec_t *spec, uint32_t seed)
{
    *arq = (wg_arq_t){.spec = *spec, .local = seed};
    wg_arq_reset(arq);
}

size_t wg_arq_write(wg_arq_t *arq, const uint8_t *message, size_t size)
{
    size_t taken = 0;
    while (arq->up && taken < size && arq->next - arq->acked < arq->window) {
        size_t slot = outgoing(arq, arq->next), part = arq->mtu - (size_t)WG_ARQ_OVERHEAD;
        part = part < size - taken ? part : size - taken;
        copy_bytes(frame_at(arq, slot) + HEAD, message + taken, part);
        taken += part;
        seal(arq, taken == size ? LAST_FRAGMENT : FRAGMENT, arq->next++, frame_at(arq, slot),
             part + WG_ARQ_OVERHEAD);
        arq->spec.slots[slot] = (wg_arq_slot_t){.size = (uint16_t)(part + WG_ARQ_OVERHEAD)};
    }
    return taken;
}

static void begin_session(wg_arq_t *arq, uint32_t now_ms)
{
    arq->heard_ms = now_ms;
    if (arq->up)
        return;
    arq->up = true;
    arq->spec.session(arq->spec.context, true);
}

static bool take_hello(wg_arq_t *arq, const uint8_t *frame, size_t size, uint32_t now_ms)
{
    if (size != HELLO_SIZE || load(frame + size - CHECK, CHECK) != checksum(0, 0, 0, frame, size))
        return false;
    uint32_t id = (uint32_t)load(frame + 1, 4), echo = (uint32_t)load(frame + 5, 4);
    uint32_t mtu = (uint32_t)load(frame + 9, 2), window = frame[11];
    /* A line that echoes gives our own frames back. */
    if (!id || id == arq->local || mtu < WG_ARQ_MIN_MTU || !window)
        return false;
    bool seeking = frame[0] == SEEKING;
    if (arq->up && seeking && id != arq->peer) {
        if (id == arq->former_peer && echo)
            return true; /* Late, from the session before. */
        wg_arq_reset(arq);
    }
    /* A board without entropy has the same id after a reboot. It finds that out here, when a peer
     * that it has never answered claims to have met it, and takes another. */
    if (!arq->up && !seeking && echo == arq->local && id != arq->peer)
        wg_arq_reset(arq);
    if (!arq->up && seeking) {
        arq->peer = id;
        arq->mtu = (uint16_t)lesser(mtu, arq->spec.mtu);
        arq->window = (uint8_t)lesser(window, arq->spec.window);
    }
    arq->hello_due |= seeking;
    if (id == arq->peer && echo == arq->local) {
        arq->ack_due = true;
        begin_session(arq, now_ms);
    }
    return true;
}

static void measure(wg_arq_t *arq, uint32_t sample_ms)
{
    arq->smoothed_ms = arq->measured && sample_ms < arq->smoothed_ms
                           ? (3 * arq->smoothed_ms + sample_ms) / 4
                           : sample_ms;
    arq->measured = true;
    arq->retry_ms = lesser(2 * arq->smoothed_ms + LEAST_RETRY_MS, arq->spec.timeout_ms / 4);
}

/* Bit i of `later` stands for the frame `expected` + i. */
static void take_ack(wg_arq_t *arq, uint32_t expected, uint32_t later, uint32_t now_ms)
{
    if ((int32_t)(expected - arq->acked) < 0 || expected - arq->acked > arq->next - arq->acked)
        return;
    for (uint32_t number = arq->acked; number != arq->next; number++) {
        wg_arq_slot_t *slot = &arq->spec.slots[outgoing(arq, number)];
        int32_t ahead = (int32_t)(number - expected);
        if (!slot->size || (ahead >= 0 && !(later >> ahead & 1)))
            continue;
        slot->size = 0;
        /* Of a frame sent twice, nobody knows which copy arrived. */
        if (slot->tries == 1) {
            measure(arq, now_ms - slot->sent_ms);
            if ((int32_t)(slot->order - arq->acked_order) > 0)
                arq->acked_order = slot->order;
        }
    }
    arq->acked = expected;
}

static void take_fragment(wg_arq_t *arq, uint32_t number, const uint8_t *frame, size_t size)
{
    arq->ack_due = true;
    if (number - arq->expected >= arq->window)
        return;
    copy_bytes(frame_at(arq, incoming(arq, number)), frame, size);
    arq->spec.slots[incoming(arq, number)].size = (uint16_t)size;
    for (size_t slot; arq->spec.slots[slot = incoming(arq, arq->expected)].size;) {
        size_t part = arq->spec.slots[slot].size - (size_t)WG_ARQ_OVERHEAD;
        if (part > arq->spec.message_capacity - arq->message_size) {
            arq->refused++;
            wg_arq_reset(arq);
            return;
        }
        copy_bytes(arq->spec.message + arq->message_size, frame_at(arq, slot) + HEAD, part);
        arq->message_size += part;
        arq->spec.slots[slot].size = 0;
        arq->expected++;
        if (*frame_at(arq, slot) == LAST_FRAGMENT) {
            size_t whole = arq->message_size;
            arq->message_size = 0;
            arq->spec.deliver(arq->spec.context, arq->spec.message, whole);
        }
    }
}

static bool take_frame(wg_arq_t *arq, const uint8_t *frame, size_t size, uint32_t now_ms)
{
    if (size <= WG_ARQ_OVERHEAD || size > arq->spec.mtu)
        return false;
    if (frame[0] == SEEKING || frame[0] == MET)
        return take_hello(arq, frame, size, now_ms);
    uint32_t near = frame[0] == ACK ? arq->acked : arq->expected;
    uint32_t number = near + (uint32_t)(int8_t)(frame[1] - near);
    if (!arq->peer ||
        load(frame + size - CHECK, CHECK) != checksum(arq->peer, arq->local, number, frame, size))
        return false;
    begin_session(arq, now_ms);
    if (frame[0] == ACK && size == ACK_SIZE)
        take_ack(arq, number, (uint32_t)load(frame + HEAD, 4), now_ms);
    else if (frame[0] == FRAGMENT || frame[0] == LAST_FRAGMENT)
        take_fragment(arq, number, frame, size);
    return true;
}

void wg_arq_receive(wg_arq_t *arq, const uint8_t *frame, size_t size, uint32_t now_ms)
{
    if (!take_frame(arq, frame, size, now_ms))
        arq->refused++;
}

static bool transmit(wg_arq_t *arq, const uint8_t *frame, size_t size, uint32_t now_ms)
{
    if (!arq->spec.transmit(arq->spec.context, frame, size))
        return false;
    arq->spoke_ms = now_ms;
    return true;
}

static bool send_hello(wg_arq_t *arq, uint32_t now_ms)
{
    uint8_t frame[HELLO_SIZE];
    frame[0] = arq->up ? MET : SEEKING;
    store(frame + 1, arq->local, 4);
    store(frame + 5, arq->peer, 4);
    store(frame + 9, arq->spec.mtu, 2);
    frame[11] = arq->spec.window;
    store(frame + HELLO_SIZE - CHECK, checksum(0, 0, 0, frame, sizeof frame), CHECK);
    return transmit(arq, frame, sizeof frame, now_ms);
}

static bool send_ack(wg_arq_t *arq, uint32_t now_ms)
{
    uint32_t later = 0;
    for (uint32_t i = 1; i < arq->window; i++)
        later |= (uint32_t)(arq->spec.slots[incoming(arq, arq->expected + i)].size != 0) << i;
    uint8_t frame[ACK_SIZE];
    store(frame + HEAD, later, 4);
    seal(arq, ACK, arq->expected, frame, sizeof frame);
    return transmit(arq, frame, sizeof frame, now_ms);
}

/* Returns the time until a frame is next due, at most `wait_ms`. */
static uint32_t send_fragments(wg_arq_t *arq, uint32_t now_ms, uint32_t wait_ms)
{
    for (uint32_t number = arq->acked; number != arq->next; number++) {
        wg_arq_slot_t *slot = &arq->spec.slots[outgoing(arq, number)];
        if (!slot->size || (slot->tries && arq->spec.lossless))
            continue;
        /* One that a later frame has overtaken is probably lost, and waits less. */
        bool overtaken = (int32_t)(arq->acked_order - slot->order) > 0;
        uint32_t patience_ms =
            overtaken ? arq->smoothed_ms + arq->smoothed_ms / 4 + 2 : arq->retry_ms;
        if (slot->tries && now_ms - slot->sent_ms < patience_ms) {
            wait_ms = lesser(wait_ms, patience_ms - (now_ms - slot->sent_ms));
            continue;
        }
        if (!transmit(arq, frame_at(arq, outgoing(arq, number)), slot->size, now_ms))
            break;
        if (slot->tries && !overtaken && number == arq->acked)
            arq->retry_ms = lesser(arq->retry_ms + arq->retry_ms / 2, arq->spec.timeout_ms / 4);
        arq->retransmitted += slot->tries != 0;
        slot->tries += slot->tries < UINT8_MAX;
        slot->sent_ms = now_ms;
        slot->order = ++arq->order;
        wait_ms = lesser(wait_ms, arq->retry_ms);
    }
    return wait_ms;
}

uint32_t wg_arq_poll(wg_arq_t *arq, uint32_t now_ms)
{
    if (arq->up && now_ms - arq->heard_ms >= arq->spec.timeout_ms)
        wg_arq_reset(arq);
    /* Several signs of life fit in one timeout, so that losing a few costs nothing. */
    uint32_t quiet_ms = arq->spec.timeout_ms / (arq->up ? 10 : 20) + 1;
    if (now_ms - arq->spoke_ms >= quiet_ms)
        *(arq->up ? &arq->ack_due : &arq->hello_due) = true;
    if (arq->hello_due)
        arq->hello_due = !send_hello(arq, now_ms);
    if (arq->ack_due && !arq->hello_due)
        arq->ack_due = !send_ack(arq, now_ms);
    if (arq->hello_due || arq->ack_due)
        return quiet_ms;
    return send_fragments(arq, now_ms, quiet_ms - (now_ms - arq->spoke_ms));
}
