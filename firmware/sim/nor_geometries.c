/* Flash parts that models are kept on. Times come from vendors' drivers or are recalled from
 * datasheets; none was measured on hardware. */
#include <string.h>

#include "nor.h"

static const blob_sectors stm32f4_first[] = {{4, 16384}, {1, 65536}, {0, 0}};

const nor_geometry nor_geometries[] = {
    {"mx25r6435f", 0x90000000u, 1, 4096, NULL, 0xFF, 0, 48000, 900, 256},
    {"mx25r6435f-64k", 0x90000000u, 1, 65536, NULL, 0xFF, 0, 480000, 900, 256},
    {"stm32l4", 0x08000000u, 8, 2048, NULL, 0xFF, NOR_ECC, 25000, 82, 8},
    {"stm32f4", 0x08000000u, 1, 131072, stm32f4_first, 0xFF, 0, 4000000, 16, 4},
    {"stm32h7", 0x08000000u, 32, 131072, NULL, 0xFF, NOR_ECC, 0, 0, 32},
    {"lpc55s69", 0, 512, 512, NULL, 0xFF, NOR_ECC | NOR_BLANK_READS_FAIL, 0, 0, 512},
    {"psoc6", 0x10000000u, 512, 512, NULL, 0x00, 0, 0, 0, 512},
    {"nrf52840", 0, 4, 4096, NULL, 0xFF, 0, 85000, 41, 4},
    {"nrf54l", 0, 16, 4096, NULL, 0xFF, NOR_NO_ERASE, 0, 0, 16},
    {"esp32-encrypted", 0x3F400000u, 16, 4096, NULL, 0xFF, NOR_BLANK_IS_NOISE, 0, 0, 16},
    {"rp2040", 0x10000000u, 256, 4096, NULL, 0xFF, 0, 0, 0, 256},
    {"stm32l0", 0x08000000u, 4, 128, NULL, 0x00, 0, 3200, 3200, 4},
    {NULL, 0, 0, 0, NULL, 0, 0, 0, 0, 0}};

const nor_geometry *nor_find(const char *name) {
    const nor_geometry *geometry;
    for (geometry = nor_geometries; geometry->name; geometry++) {
        if (strcmp(geometry->name, name) == 0) return geometry;
    }
    return NULL;
}
