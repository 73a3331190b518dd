/* Arm's MPS2 with a Cortex-M3, as QEMU emulates it: UART 0, SysTick, and the start-up code. */
#include "board.h"

typedef struct {
    volatile uint32_t data, state, control, interrupts, divider;
} uart_t;

typedef struct {
    volatile uint32_t control, reload, current;
} systick_t;

#define UART ((uart_t *)0x40004000)
#define SYSTICK ((systick_t *)0xe000e010)
#define INTERRUPT_ENABLE (*(volatile uint32_t *)0xe000e100)

enum { CLOCK_HZ = 25000000, BAUD = 115200 };
enum { TX_FULL = 1, RX_FULL = 2, TX_ON = 1, RX_ON = 2, RX_INTERRUPT_ON = 8, RX_INTERRUPT = 2 };
enum { SYSTICK_ON = 7 };

static volatile uint64_t ticks_ms;
static volatile uint8_t ring_received[256], written, taken;

static void on_tick(void)
{
    ticks_ms++;
}

/* A byte that finds no room is lost, and its frame is sent again. */
static void on_byte(void)
{
    UART->interrupts = RX_INTERRUPT;
    while (UART->state & RX_FULL) {
        ring_received[written] = (uint8_t)UART->data;
        if ((uint8_t)(written + 1) != taken)
            written++;
    }
}

static uint64_t now_us(void)
{
    uint64_t ms;
    do
        ms = ticks_ms;
    while (ms != ticks_ms);
    return ms * 1000;
}

static bool write_bytes(const uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        while (UART->state & TX_FULL)
            board_idle();
        UART->data = bytes[i];
    }
    return true;
}

static size_t read_bytes(uint8_t *bytes, size_t capacity)
{
    size_t size = 0;
    while (size < capacity && taken != written)
        bytes[size++] = ring_received[taken++];
    return size;
}

const wg_agent_board_t *board_open(void)
{
    static const wg_agent_board_t BOARD = {now_us, write_bytes, read_bytes};
    UART->divider = CLOCK_HZ / BAUD;
    UART->control = TX_ON | RX_ON | RX_INTERRUPT_ON;
    (void)UART->data; /* QEMU takes no input before this. */
    INTERRUPT_ENABLE = 1;
    SYSTICK->reload = CLOCK_HZ / 1000 - 1;
    SYSTICK->control = SYSTICK_ON;
    return &BOARD;
}

void board_idle(void)
{
    __asm__ volatile("wfi");
}

/* The compiler may call these two even in freestanding code. */
void *memset(void *to, int byte, size_t size);
void *memcpy(void *to, const void *from, size_t size);

void *memset(void *to, int byte, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((volatile uint8_t *)to)[i] = (uint8_t)byte;
    return to;
}

void *memcpy(void *to, const void *from, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((volatile uint8_t *)to)[i] = ((const uint8_t *)from)[i];
    return to;
}

extern uint8_t data_image[], data_start[], data_end[], bss_start[], bss_end[], stack_end[];
int main(void);

static void on_reset(void)
{
    memcpy(data_start, data_image, (size_t)(data_end - data_start));
    memset(bss_start, 0, (size_t)(bss_end - bss_start));
    main();
    for (;;)
        board_idle();
}

__attribute__((section(".vectors"), used)) static const struct {
    uint8_t *stack;
    void (*handlers[16])(void);
} VECTORS = {stack_end, {[0] = on_reset, [14] = on_tick, [15] = on_byte}};
