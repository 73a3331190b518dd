/* Runs a target without libFuzzer: PROGRAM COUNT FILE... gives it each file, and COUNT mutations
 * of each. They depend on nothing but the file, so a run is always the same. */
#include <stdio.h>

#include "core/base/host/files.h"
#include "fuzz.h"

static void mutate(wg_buffer_t *input, uint64_t *state)
{
    static const uint8_t EDGES[] = {0, 1, 0x7f, 0x80, 0xff, '\n', '"', ',', '-', '9', '{', ' '};
    uint64_t random = wg_random_next(state);
    if (!input->size)
        return;
    size_t at = (random >> 32) % input->size, run = WG_MIN(1 + (random >> 8) % 8, input->size - at);
    switch (random % 6) {
    case 0:
        memmove(input->data + at, input->data + at + run, input->size - at - run);
        input->size -= run;
        break;
    case 1:
        wg_buffer_reserve(input, run);
        memmove(input->data + at + run, input->data + at, input->size - at);
        input->size += run;
        break;
    case 2:
    case 3:
        input->data[at] = EDGES[(random >> 16) % WG_COUNT(EDGES)];
        break;
    default:
        input->data[at] ^= 1U << (random >> 16) % 8;
    }
}

/* In memory of its exact size, so that a sanitizer sees a read past the end. */
static void run(wg_bytes_t input)
{
    wg_blob_t *exact = wg_blob_create(input.size);
    if (input.size)
        memcpy(exact->data, input.data, input.size);
    LLVMFuzzerTestOneInput(exact->data, input.size);
    wg_blob_release(exact);
}

int main(int argc, char **argv)
{
    wg_buffer_t seed = {0}, input = {0};
    wg_error_t error;
    for (int i = 2; i < argc; i++) {
        seed.size = 0;
        if (wg_file_read(argv[i], 1 << 20, &seed, &error) != WG_OK)
            wg_panic(__FILE__, __LINE__, error.message);
        puts(argv[i]);
        fflush(stdout);
        run(wg_buffer_bytes(&seed));
        uint64_t state = wg_hash(wg_buffer_bytes(&seed));
        for (long left = strtol(argv[1], NULL, 10); left > 0; left--) {
            input.size = 0;
            wg_buffer_append(&input, seed.data, seed.size);
            for (long changes = 1 + left % 3; changes; changes--)
                mutate(&input, &state);
            run(wg_buffer_bytes(&input));
        }
    }
    wg_buffer_free(&seed);
    wg_buffer_free(&input);
    return 0;
}
