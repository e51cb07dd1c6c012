#include <string.h>

#include "blob_bearssl.h" /* or blob_psa.h */
#include "blob_keys.h"    /* from `blobtool sources --trust` */
#include "blob_link.h"
#include "board.h"  /* your SDK */
#include "digits.h" /* your application */

/* 1. The flash: three callbacks and its geometry. */
static int flash_read(void *user, uint32_t offset, uint8_t *to, uint32_t size) {
    memcpy(to, (const void *)(BOARD_FLASH + offset), size);
    return 0;
}

static int flash_program(void *user, uint32_t offset, const uint8_t *from, uint32_t size) {
    board_flash_program(BOARD_FLASH + offset, from, size);
    return 0;
}

static int flash_erase(void *user, uint32_t offset, uint32_t size) {
    board_flash_erase(BOARD_FLASH + offset);
    return 0;
}

static const blob_flash flash = {.read = flash_read,
                                 .program = flash_program,
                                 .erase = flash_erase,
                                 .address = BOARD_FLASH,
                                 .size = BOARD_FLASH_SIZE,
                                 .write_size = BOARD_WRITE_SIZE,
                                 .sector_size = BOARD_SECTOR_SIZE};

/* 2. Where models go, and which ones this firmware takes. */
static const blob_partition partition = {
    .name = "model",
    .slots = {{&flash, 0, BOARD_SLOT_SIZE}, {&flash, BOARD_SLOT_SIZE, BOARD_SLOT_SIZE}},
    .state = {&flash, 2 * BOARD_SLOT_SIZE, 4 * 4096}, /* or 4 sectors, if they are larger */
    .expects = {.io = DIGITS_IO}};

static blob_receiver receiver;
static blob_partition_memory memory;
static blob_bearssl bearssl;
static uint32_t buffer[64];
static const blob_config config = {.product = "digits",
                                   .partitions = &partition,
                                   .memory = &memory,
                                   .partition_count = 1,
                                   .crypto = &bearssl.crypto,
                                   .keys = BLOB_TRUSTED_KEYS,
                                   .runtime = {.operators = "FULLY_CONNECTED SOFTMAX"},
                                   .buffer = buffer,
                                   .buffer_size = sizeof buffer};

/* 3. The serial line. */
static blob_link serial;
static uint8_t line[768];
static void on_byte(uint8_t byte) { blob_link_receive(&serial, &byte, 1); }
static void uart_write(void *user, const uint8_t *bytes, uint32_t size) {
    board_uart_write(bytes, size);
}
static const blob_link_config serial_config = {.receiver = &receiver,
                                               .write = uart_write,
                                               .buffer = line,
                                               .buffer_size = sizeof line,
                                               .lockstep = BOARD_HALTS};

/* 4. The application. A new model starts on trial, and stays only if it passes. */
static void run_model(void) {
    blob_model model;
    blob_activate(&receiver, 0); /* does nothing unless a model is pending */
    if (blob_hold(&receiver, 0, &model) != BLOB_OK) return;
    if (!model.trial) {
        digits_classify(model.data, model.size);
    } else if (digits_self_test(model.data, model.size)) {
        blob_confirm(&receiver, 0);
    } else {
        blob_revert(&receiver, 0, BLOB_E_SELF_TEST, 0);
    }
    blob_let_go(&receiver, &model);
}

int main(void) {
    uint32_t ran_at = 0;
    blob_bearssl_init(&bearssl);
    if (blob_init(&receiver, &config) || blob_link_init(&serial, &serial_config)) return 1;
    board_init(on_byte);
    for (;;) {
        uint32_t now = board_milliseconds();
        if (now - ran_at >= 200) {
            ran_at = now;
            run_model();
        }
        if (blob_link_step(&serial, now) != BLOB_BUSY) board_sleep();
    }
}
