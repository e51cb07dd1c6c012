/* Start-up, clock and UART of the AST1030, as far as QEMU needs them set up. */
#include "board.h"

#include <string.h>

#define REGISTER(address) (*(volatile uint32_t *)(address))

#define SYSTICK_CONTROL REGISTER(0xe000e010u)
#define SYSTICK_RELOAD REGISTER(0xe000e014u)
#define SYSTICK_RUN 7u /* on the core's clock, with its interrupt */
#define CORE_HZ 200000000u
#define NVIC_ENABLE REGISTER(0xe000e100u)
#define RESET_CONTROL REGISTER(0xe000ed0cu)
#define RESET_REQUEST 0x05fa0004u

/* A 16550, with its registers four bytes apart. */
#define UART_DATA REGISTER(0x7e784000u)
#define UART_INTERRUPTS REGISTER(0x7e784004u)
#define UART_FIFO REGISTER(0x7e784008u)
#define UART_FORMAT REGISTER(0x7e78400cu)
#define UART_STATUS REGISTER(0x7e784014u)
#define UART_8N1 3u
#define UART_FIFO_ON 0xc1u /* interrupt at 14 bytes, or after a pause */
#define UART_HAS_BYTE 0x01u
#define UART_HAS_ROOM 0x20u
#define UART_IRQ 8

extern uint8_t bss_start[], bss_end[], stack_top[]; /* from ast1030.ld */
int main(void);
void board_start(void);

static volatile uint32_t milliseconds;
static void (*receive)(uint8_t byte);

static void on_tick(void) { milliseconds++; }

static void on_uart(void) {
    while (UART_STATUS & UART_HAS_BYTE) receive((uint8_t)UART_DATA);
}

void board_start(void) {
    memset(bss_start, 0, (size_t)(bss_end - bss_start));
    main();
    for (;;) board_sleep();
}

/* A fault resets the board. So a model that crashes on trial is dropped at the next boot. */
__attribute__((section(".vectors"), used)) static const struct {
    uint8_t *stack;
    void (*exceptions[15])(void);
    void (*interrupts[UART_IRQ + 1])(void);
} vectors = {
    stack_top, {board_start, board_reset, board_reset, [14] = on_tick}, {[UART_IRQ] = on_uart}};

void board_init(void (*on_byte)(uint8_t byte)) {
    receive = on_byte;
    SYSTICK_RELOAD = CORE_HZ / 1000 - 1;
    SYSTICK_CONTROL = SYSTICK_RUN;
    UART_FORMAT = UART_8N1;
    UART_FIFO = UART_FIFO_ON;
    (void)UART_DATA; /* QEMU stalls on a byte that came before this read */
    UART_INTERRUPTS = UART_HAS_BYTE;
    NVIC_ENABLE = 1u << UART_IRQ;
}

uint32_t board_milliseconds(void) { return milliseconds; }

void board_sleep(void) { __asm__ volatile("wfi"); }

void board_reset(void) {
    RESET_CONTROL = RESET_REQUEST;
    for (;;) board_sleep();
}

void board_uart_write(const uint8_t *bytes, uint32_t size) {
    while (size--) {
        while (!(UART_STATUS & UART_HAS_ROOM)) continue;
        UART_DATA = *bytes++;
    }
}

void board_print(const char *text) { board_uart_write((const uint8_t *)text, strlen(text)); }
