/* The part of the chip's own flash that lies past the firmware. */
#define BOARD_FLASH 0x10000u /* where the CPU sees it */
#define BOARD_FLASH_SIZE (192 << 10)
#define BOARD_WRITE_SIZE 4
#define BOARD_SECTOR_SIZE 1024
#define BOARD_SLOT_SIZE (88 << 10)
#define BOARD_HALTS 1 /* whether the CPU stops while flash is written */
