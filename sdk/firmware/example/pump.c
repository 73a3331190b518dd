/* A pump: a thermometer, a speed that can be set, and a dose that is counted. */
#include "board.h"

enum { TEMPERATURE, SPEED, DOSE, CHANNELS };
enum { WINDOW = 4, MTU = 48, PERIOD_US = 20000, MAX_RPM = 3000 };

static uint32_t rpm, dosed_ml;

static uint32_t number_of(const uint8_t *values)
{
    return values[0] | values[1] << 8 | values[2] << 16 | (uint32_t)values[3] << 24;
}

static bool set_speed(const uint8_t *values, size_t size)
{
    (void)size;
    rpm = number_of(values) < MAX_RPM ? number_of(values) : MAX_RPM;
    return true;
}

static bool dose(const uint8_t *values, size_t size)
{
    (void)size;
    dosed_ml += rpm ? number_of(values) : 0;
    return rpm != 0;
}

static const wg_agent_channel_t CHANNEL_LIST[CHANNELS] = {
    [TEMPERATURE] = {"read.raw.pump.motor.temp", "n:u32,millicelsius:i32"},
    [SPEED] = {"write.raw.pump.motor.speed", "rpm:u32", .apply = set_speed, .state = &rpm,
               .state_size = sizeof rpm},
    [DOSE] = {"write.raw.pump.valve.dose", "ml:u32", .apply = dose, .action = true,
              .state_fields = "total_ml:u32", .state = &dosed_ml, .state_size = sizeof dosed_ml},
};

static wg_agent_t agent;
static wg_agent_slot_t slots[CHANNELS];
static wg_arq_slot_t frame_slots[2 * WINDOW];
static uint8_t ring_readings[4096], ring_frames[WG_ARQ_FRAME_BYTES(WINDOW, MTU)];

int main(void)
{
    const wg_agent_board_t *board = board_open();
    wg_agent_spec_t spec = {.board = board,
                            .channels = CHANNEL_LIST,
                            .slots = slots,
                            .channel_count = CHANNELS,
                            .ring = ring_readings,
                            .ring_bytes = sizeof ring_readings,
                            .frames = ring_frames,
                            .frame_slots = frame_slots,
                            .window = WINDOW,
                            .mtu = MTU};
    if (!wg_agent_init(&agent, &spec))
        return 1;
    struct {
        uint32_t n;
        int32_t millicelsius;
    } reading = {0};
    for (uint64_t due_us = 0;; board_idle()) {
        if (board->now_us() >= due_us) {
            due_us = board->now_us() + PERIOD_US;
            reading.millicelsius = 20000 + 10 * (int32_t)rpm;
            wg_agent_publish(&agent, TEMPERATURE, &reading, sizeof reading);
            reading.n++;
        }
        wg_agent_poll(&agent);
    }
}
