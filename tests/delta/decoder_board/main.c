/* Applies one patch on QEMU's mps2-an386 and counts the instructions. The host shares the RAM. */
#include <string.h>

#include "blob_patch.h"

#define PIECE 256 /* bytes in and out per call, as a receiver would pass them */
#define AREA(index) ((uint8_t *)0x21000000 + (index)*0x400000)
#define BASE AREA(1)
#define PATCH AREA(2)
#define RESULT AREA(3)
#define TIMER ((volatile uint32_t *)0x40000000)

static struct { uint32_t patch_size, status, ticks, copied; } *const report = (void *)AREA(0);

static void fetch(const uint8_t *from, uint8_t *to, uint32_t size) {
    if (to >= RESULT) {
        report->copied += size;
    }
    memcpy(to, from, size);
}

static int read_base(void *user, uint32_t offset, uint8_t *to, uint32_t size) {
    (void)user;
    fetch(BASE + offset, to, size);
    return 0;
}

static int read_result(void *user, uint32_t offset, uint8_t *to, uint32_t size) {
    (void)user;
    fetch(RESULT + offset, to, size);
    return 0;
}

static blob_patch_status apply(void) {
    const blob_patch_io io = {read_base, read_result, NULL};
    blob_patch_header header;
    blob_patch_buffers buffers = {NULL, 0, RESULT, 0};
    blob_patch patch;
    blob_patch_status status = blob_patch_read_header(&header, PATCH, report->patch_size);
    if (status != BLOB_PATCH_DONE) {
        return status;
    }
    blob_patch_init(&patch, &header);
    buffers.in = PATCH + header.header_size;
    do {
        buffers.in_size = buffers.in_size ? buffers.in_size : PIECE;
        buffers.out_size = buffers.out_size ? buffers.out_size : PIECE;
        status = blob_patch_run(&patch, &io, &buffers);
    } while (status > BLOB_PATCH_DONE);
    return status;
}

static void reset(void) {
    TIMER[2] = TIMER[1] = UINT32_MAX;
    TIMER[0] = 1;
    report->status = (uint32_t)apply();
    report->ticks = UINT32_MAX - TIMER[1];
    *(volatile uint32_t *)0xE000ED0C = 0x05FA0004; /* A reset request ends QEMU. */
    for (;;) {
    }
}

__attribute__((section(".vectors"), used)) static void (*const vectors[])(void) = {
    (void (*)(void))0x20010000,
    reset,
};
