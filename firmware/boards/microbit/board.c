/* Start-up, clock, UART and flash controller of the nRF51822. */
#include "board.h"

#include <string.h>

#define REGISTER(address) (*(volatile uint32_t *)(address))

#define NVIC_ENABLE REGISTER(0xe000e100u)
#define RESET_CONTROL REGISTER(0xe000ed0cu)
#define RESET_REQUEST 0x05fa0004u

#define UART_START_RX REGISTER(0x40002000u)
#define UART_START_TX REGISTER(0x40002008u)
#define UART_RX_READY REGISTER(0x40002108u)
#define UART_TX_READY REGISTER(0x4000211cu)
#define UART_INTERRUPTS REGISTER(0x40002304u)
#define UART_ENABLE REGISTER(0x40002500u)
#define UART_TX_PIN REGISTER(0x4000250cu)
#define UART_RX_PIN REGISTER(0x40002514u)
#define UART_RX REGISTER(0x40002518u)
#define UART_TX REGISTER(0x4000251cu)
#define UART_BAUD REGISTER(0x40002524u)
#define UART_ON 4u
#define UART_ON_RX (1u << 2)
#define UART_115200 0x01d7e000u
#define UART_IRQ 2

/* It counts microseconds, and starts again at the compared value. */
#define TIMER_START REGISTER(0x40008000u)
#define TIMER_MATCHED REGISTER(0x40008140u)
#define TIMER_SHORTCUTS REGISTER(0x40008200u)
#define TIMER_INTERRUPTS REGISTER(0x40008304u)
#define TIMER_PRESCALER REGISTER(0x40008510u)
#define TIMER_COMPARE REGISTER(0x40008540u)
#define TIMER_ON_MATCH (1u << 16)
#define TIMER_IRQ 8
#define TICK_MS 10u

#define FLASH_READY REGISTER(0x4001e400u)
#define FLASH_MODE REGISTER(0x4001e504u)
#define FLASH_ERASE_PAGE REGISTER(0x4001e508u)
enum { FLASH_READING, FLASH_WRITING, FLASH_ERASING };

extern uint8_t data_image[], data_start[], data_end[], bss_start[], bss_end[], stack_top[];
int main(void);
void board_start(void);

static volatile uint32_t milliseconds;
static void (*receive)(uint8_t byte);

static void on_tick(void) {
    TIMER_MATCHED = 0;
    milliseconds += TICK_MS;
}

static void on_uart(void) {
    while (UART_RX_READY) {
        UART_RX_READY = 0;
        receive((uint8_t)UART_RX);
    }
}

void board_start(void) {
    memcpy(data_start, data_image, (size_t)(data_end - data_start));
    memset(bss_start, 0, (size_t)(bss_end - bss_start));
    main();
    for (;;) board_sleep();
}

__attribute__((section(".vectors"), used)) static const struct {
    uint8_t *stack;
    void (*exceptions[15])(void);
    void (*interrupts[TIMER_IRQ + 1])(void);
} vectors = {stack_top,
             {board_start, board_reset, board_reset},
             {[UART_IRQ] = on_uart, [TIMER_IRQ] = on_tick}};

void board_init(void (*on_byte)(uint8_t byte)) {
    receive = on_byte;
    UART_ENABLE = UART_ON;
    UART_TX_PIN = 24;
    UART_RX_PIN = 25;
    UART_BAUD = UART_115200;
    UART_INTERRUPTS = UART_ON_RX;
    UART_START_TX = UART_START_RX = 1;
    TIMER_PRESCALER = 4;
    TIMER_COMPARE = TICK_MS * 1000;
    TIMER_SHORTCUTS = 1;
    TIMER_INTERRUPTS = TIMER_ON_MATCH;
    TIMER_START = 1;
    NVIC_ENABLE = 1u << UART_IRQ | 1u << TIMER_IRQ;
}

uint32_t board_milliseconds(void) { return milliseconds; }

void board_sleep(void) { __asm__ volatile("wfi"); }

void board_reset(void) {
    RESET_CONTROL = RESET_REQUEST;
    for (;;) board_sleep();
}

void board_uart_write(const uint8_t *bytes, uint32_t size) {
    while (size--) {
        UART_TX_READY = 0;
        UART_TX = *bytes++;
        while (!UART_TX_READY) continue;
    }
}

void board_print(const char *text) { board_uart_write((const uint8_t *)text, strlen(text)); }

static void set_flash_mode(uint32_t mode) {
    while (!FLASH_READY) continue;
    FLASH_MODE = mode;
}

void board_flash_program(uint32_t address, const uint8_t *bytes, uint32_t size) {
    uint32_t done, word;
    for (done = 0; done < size; done += sizeof word) {
        memcpy(&word, bytes + done, sizeof word);
        set_flash_mode(FLASH_WRITING);
        REGISTER(address + done) = word;
    }
    set_flash_mode(FLASH_READING);
}

void board_flash_erase(uint32_t address) {
    set_flash_mode(FLASH_ERASING);
    FLASH_ERASE_PAGE = address;
    set_flash_mode(FLASH_READING);
}
