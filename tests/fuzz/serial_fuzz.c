/* Serial framing. The input is steps: a byte that says what to do, a delay, and a piece. Frames can
 * be given good checksums, as a faulty peer would. */
#include <wiregraph/arq.h>

#include "core/base/varint.h"
#include "fuzz.h"

enum { MTU = 32, WINDOW = 4, MESSAGE_BYTES = 100, CHECK_BYTES = 4, FRAME_MAX_BYTES = 64 };
enum { NOISE, HELLO, NEAR_EXPECTED, NEAR_ACKED, WRITE, STEPS };

static bool transmit(void *context, const uint8_t *frame, size_t size)
{
    (void)context, (void)frame;
    WG_ASSERT(size <= MTU);
    return true;
}

static void deliver(void *context, const uint8_t *message, size_t size)
{
    (void)context, (void)message;
    WG_ASSERT(size <= MESSAGE_BYTES);
}

static void on_session(void *context, bool up)
{
    (void)context, (void)up;
}

static void add_checksum(wg_buffer_t *frame, uint32_t from, uint32_t to, uint32_t number)
{
    uint8_t unsent[12];
    wg_le_store(unsent, from, 4);
    wg_le_store(unsent + 4, to, 4);
    wg_le_store(unsent + 8, number, 4);
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < sizeof unsent + frame->size; i++) {
        crc ^= i < sizeof unsent ? unsent[i] : frame->data[i - sizeof unsent];
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
    }
    wg_le_store(wg_buffer_reserve(frame, CHECK_BYTES), ~crc, CHECK_BYTES);
    frame->size += CHECK_BYTES;
}

/* Appends the frame as it would be on the line. */
static void forge(const wg_arq_t *arq, int step, wg_bytes_t body, wg_buffer_t *line)
{
    wg_buffer_t frame = {0};
    wg_buffer_append(&frame, body.data, WG_MIN(body.size, FRAME_MAX_BYTES));
    if (step == HELLO || frame.size < 2) {
        add_checksum(&frame, 0, 0, 0);
    } else {
        uint32_t near = step == NEAR_EXPECTED ? arq->expected : arq->acked;
        add_checksum(&frame, arq->peer, arq->local, near + (int8_t)(frame.data[1] - (uint8_t)near));
    }
    line->size +=
        wg_cobs_encode(frame.data, frame.size, wg_buffer_reserve(line, WG_COBS_BYTES(frame.size)));
    wg_buffer_free(&frame);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    wg_arq_slot_t slots[2 * WINDOW];
    uint8_t frames[WG_ARQ_FRAME_BYTES(WINDOW, MTU)], message[MESSAGE_BYTES], frame[MTU];
    wg_cobs_t cobs = {frame, sizeof frame};
    wg_arq_t arq;
    wg_arq_init(&arq,
                &(wg_arq_spec_t){MTU, WINDOW, false, 100, 5000, slots, frames, message,
                                 sizeof message, transmit, deliver, on_session},
                1);
    wg_buffer_t line = {0};
    uint32_t now_ms = UINT32_MAX - 1000;
    for (wg_bytes_t in = wg_bytes(data, size); in.size;) {
        int step = wg_fuzz_byte(&in) % STEPS;
        now_ms += 25 * wg_fuzz_byte(&in);
        wg_bytes_t piece = wg_fuzz_piece(&in);
        line.size = 0;
        if (step == NOISE)
            wg_buffer_append(&line, piece.data, piece.size);
        else if (step != WRITE)
            forge(&arq, step, piece, &line);
        else if (piece.size)
            WG_ASSERT(wg_arq_write(&arq, piece.data, piece.size) <= piece.size);
        for (size_t i = 0; i < line.size; i++) {
            size_t whole = wg_cobs_decode(&cobs, line.data[i]);
            if (whole)
                wg_arq_receive(&arq, frame, whole, now_ms);
        }
        wg_arq_poll(&arq, now_ms);
    }
    wg_buffer_free(&line);
    return 0;
}
