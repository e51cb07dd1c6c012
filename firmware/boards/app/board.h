/* What a vendor's SDK gives you, here for QEMU's boards: a clock, a UART and mapped flash. */
#ifndef BOARD_H
#define BOARD_H

#include <stdint.h>

#include "board_flash.h"

/* Starts the clock and the UART, whose interrupt hands each byte to `on_byte`. */
void board_init(void (*on_byte)(uint8_t byte));
uint32_t board_milliseconds(void);
void board_sleep(void); /* until the next interrupt */
void board_reset(void);

void board_uart_write(const uint8_t *bytes, uint32_t size);
void board_print(const char *text);

/* These take mapped addresses. They leave mapped mode, and restore it before they return. */
void board_flash_program(uint32_t address, const uint8_t *bytes, uint32_t size);
void board_flash_erase(uint32_t address);

#endif
