#include <wiregraph/arq.h>

size_t wg_cobs_encode(const uint8_t *frame, size_t size, uint8_t *out)
{
    size_t code_at = 0, end = 1;
    for (size_t i = 0; i < size; i++) {
        if (frame[i])
            out[end++] = frame[i];
        if (!frame[i] || end - code_at == 255) {
            out[code_at] = (uint8_t)(end - code_at);
            code_at = end++;
        }
    }
    out[code_at] = (uint8_t)(end - code_at);
    out[end] = 0;
    return end + 1;
}

size_t wg_cobs_decode(wg_cobs_t *cobs, uint8_t byte)
{
    if (!byte) {
        size_t size = cobs->size;
        cobs->size = cobs->run = cobs->code = 0;
        return size;
    }
    if (cobs->run) {
        cobs->run--;
    } else {
        bool stands_for_zero = cobs->code && cobs->code != 255;
        cobs->code = byte;
        cobs->run = byte - 1;
        if (!stands_for_zero)
            return 0;
        byte = 0;
    }
    if (cobs->size < cobs->capacity)
        cobs->frame[cobs->size++] = byte;
    return 0;
}
