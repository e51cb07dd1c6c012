/* A Macronix MX25L6405D behind the AST1030's first SPI controller. */
#include "board.h"

#define SPI_CONFIG (*(volatile uint32_t *)0x7e630000u)
#define SPI_CONTROL (*(volatile uint32_t *)0x7e630010u)
#define SPI_DATA (*(volatile uint8_t *)BOARD_FLASH) /* while mapped mode is off */
#define ALLOW_WRITES (1u << 16)
#define SELECTED 3u
#define DESELECTED 7u
#define MAPPED 0x00030000u

enum { PAGE_PROGRAM = 0x02, READ_STATUS = 0x05, WRITE_ENABLE = 0x06, SECTOR_ERASE = 0x20 };
enum { PAGE = 256, BUSY = 1 };

static void start(uint8_t command) {
    SPI_CONTROL = DESELECTED;
    SPI_CONTROL = SELECTED;
    SPI_DATA = command;
}

static void change(uint8_t command, uint32_t address, const uint8_t *bytes, uint32_t size) {
    int shift;
    SPI_CONFIG |= ALLOW_WRITES;
    start(WRITE_ENABLE);
    start(command);
    for (shift = 16; shift >= 0; shift -= 8) SPI_DATA = (uint8_t)(address >> shift);
    while (size--) SPI_DATA = *bytes++;
    do {
        start(READ_STATUS);
    } while (SPI_DATA & BUSY);
    SPI_CONTROL = DESELECTED;
    SPI_CONTROL = MAPPED;
}

void board_flash_program(uint32_t address, const uint8_t *bytes, uint32_t size) {
    while (size) {
        uint32_t part = PAGE - address % PAGE; /* the chip wraps around within a page */
        if (part > size) part = size;
        change(PAGE_PROGRAM, address, bytes, part);
        address += part;
        bytes += part;
        size -= part;
    }
}

void board_flash_erase(uint32_t address) { change(SECTOR_ERASE, address, 0, 0); }
