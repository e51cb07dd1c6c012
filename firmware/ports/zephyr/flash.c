/* The receiver's areas, from the devicetree's flash partitions. Each is a blob_flash of its own,
 * because flash_area calls count from a partition's start. */
#include <zephyr/cache.h>
#include <zephyr/drivers/flash.h>
#include <zephyr/storage/flash_map.h>
#ifdef CONFIG_FLASH_SIMULATOR
#include <zephyr/drivers/flash/flash_simulator.h>
#endif

#include "blob_port.h"

#define HAS(label) DT_NODE_EXISTS(DT_NODELABEL(label))

#if !HAS(blob_slot0) || !HAS(blob_state) || !(HAS(blob_slot1) || HAS(blob_staging))
#error "Add the flash partitions blob_slot0, blob_slot1 and blob_state to the devicetree."
#endif

#define SMALLEST_SECTOR 128u

typedef struct {
    const char *label;
    size_t member; /* the offset of its area in blob_partition */
    uint8_t id;    /* in the flash map */
    uint8_t is_mapped;
    uint32_t chip_address;
} declared_partition;

/* The SoC's own flash is always mapped, at its node's address. */
#define CHIP(label) DT_GPARENT(DT_NODELABEL(label))
#define IS_INTERNAL(label) DT_NODE_HAS_COMPAT(CHIP(label), soc_nv_flash)
#define DECLARE(label, area)                                                                    \
    IF_ENABLED(HAS(label), ({#label, offsetof(blob_partition, area), FIXED_PARTITION_ID(label), \
                             IS_INTERNAL(label) || CONFIG_BLOB_XIP_ADDRESS,                     \
                             COND_CODE_1(IS_INTERNAL(label), (DT_REG_ADDR(CHIP(label))),        \
                                         (CONFIG_BLOB_XIP_ADDRESS))}, ))

/* clang-format off */
static const declared_partition declared[] = {
    DECLARE(blob_slot0, slots[0]) DECLARE(blob_slot1, slots[1]) DECLARE(blob_state, state)
    DECLARE(blob_staging, staging) DECLARE(blob_scratch, scratch) DECLARE(blob_local, local)};
/* clang-format on */

typedef struct {
    blob_flash flash;
    const struct flash_area *area;
    uint8_t *seen_at; /* where the CPU may have cached it, or NULL */
} open_partition;

static open_partition opened[ARRAY_SIZE(declared)];

static int read(void *user, uint32_t offset, uint8_t *to, uint32_t size) {
    return flash_area_read(((open_partition *)user)->area, offset, to, size);
}

static int changed(const open_partition *partition, uint32_t offset, uint32_t size, int result) {
    if (partition->seen_at) sys_cache_data_invd_range(partition->seen_at + offset, size);
    return result;
}

static int program(void *user, uint32_t offset, const uint8_t *from, uint32_t size) {
    const open_partition *partition = user;
    return changed(partition, offset, size, flash_area_write(partition->area, offset, from, size));
}

/* RRAM and MRAM are simply overwritten. Filling them first would only wear them. */
static int erase(void *user, uint32_t offset, uint32_t size) {
    const open_partition *partition = user;
    const struct flash_parameters *chip = flash_get_parameters(partition->area->fa_dev);
    if (!(flash_params_get_erase_cap(chip) & FLASH_ERASE_C_EXPLICIT)) return 0;
    return changed(partition, offset, size, flash_area_erase(partition->area, offset, size));
}

/* The largest erase page that the partition touches, or 0 if it leaves the chip. */
static uint32_t largest_page(const struct flash_area *area) {
    struct flash_pages_info page;
    uint32_t largest = SMALLEST_SECTOR, at;
    for (at = 0; at < area->fa_size; at += page.size) {
        if (flash_get_page_info_by_offs(area->fa_dev, area->fa_off + at, &page)) return 0;
        largest = MAX(largest, page.size);
    }
    return largest;
}

/* Whether a page starts at every multiple of `sector`, and the last sector is whole. */
static bool is_whole_sectors(const struct flash_area *area, uint32_t sector) {
    struct flash_pages_info page;
    for (uint32_t at = 0; at < area->fa_size; at += sector) {
        flash_get_page_info_by_offs(area->fa_dev, area->fa_off + at, &page);
        if (page.start_offset != area->fa_off + (off_t)at) return false;
    }
    return area->fa_size % sector == 0;
}

/* A chip that is not mapped gets an address that no other has. */
static void set_address(open_partition *partition, const declared_partition *wanted) {
    const struct flash_area *area = partition->area;
    uint32_t chip = wanted->is_mapped ? wanted->chip_address : 0xC0000000u;
    partition->flash.address = chip + (uint32_t)area->fa_off;
    if (wanted->is_mapped) partition->seen_at = (uint8_t *)(uintptr_t)partition->flash.address;
#if defined(CONFIG_FLASH_SIMULATOR) && DT_HAS_COMPAT_STATUS_OKAY(zephyr_sim_flash)
    if (area->fa_dev == DEVICE_DT_GET(DT_INST(0, zephyr_sim_flash))) {
        size_t size;
        uint8_t *cells = flash_simulator_get_memory(area->fa_dev, &size);
        partition->flash.mapped = cells + area->fa_off;
        partition->seen_at = NULL;
    }
#endif
}

static blob_status open_one(open_partition *partition, const declared_partition *wanted) {
    blob_flash *flash = &partition->flash;
    if (flash_area_open(wanted->id, &partition->area)) {
        BLOB_LOG_ERROR("the flash that holds %s is not ready", wanted->label);
        return BLOB_E_READ;
    }
    *flash = (blob_flash){.read = read,
                          .program = program,
                          .erase = erase,
                          .user = partition,
                          .size = partition->area->fa_size,
                          .write_size = flash_area_align(partition->area),
                          .sector_size = largest_page(partition->area)};
    set_address(partition, wanted);
    if (!flash->sector_size) {
        BLOB_LOG_ERROR("%s is 0x%x bytes at 0x%x, which ends past its flash", wanted->label,
                       (unsigned)flash->size, (unsigned)partition->area->fa_off);
        return BLOB_E_OUTSIDE;
    }
    if (is_whole_sectors(partition->area, flash->sector_size)) return BLOB_OK;
    BLOB_LOG_ERROR("%s is 0x%x bytes at 0x%x. Make both multiples of the erase page, 0x%x",
                   wanted->label, (unsigned)flash->size, (unsigned)partition->area->fa_off,
                   (unsigned)flash->sector_size);
    return BLOB_E_ALIGNMENT;
}

blob_status blob_port_open_flash(blob_partition *partition, int needs_mapping) {
    for (size_t i = 0; i < ARRAY_SIZE(declared); i++) {
        blob_area *area = (blob_area *)((char *)partition + declared[i].member);
        blob_status status = open_one(&opened[i], &declared[i]);
        if (status != BLOB_OK) return status;
        *area = (blob_area){&opened[i].flash, 0, opened[i].flash.size};
        /* The flash simulator's array may be unaligned, which is as bad for a model. */
        if (needs_mapping && area <= &partition->slots[1] &&
            (!declared[i].is_mapped || (uintptr_t)opened[i].flash.mapped % 16)) {
            BLOB_LOG_ERROR("%s is not mapped. Set CONFIG_BLOB_XIP_ADDRESS, or give "
                           "blob_ota_start RAM for the model",
                           declared[i].label);
            return BLOB_E_CONFIG;
        }
    }
    return BLOB_OK;
}
