/* The NOR flash that models go into. */
#define BOARD_FLASH 0x90000000u /* where the CPU sees it */
#define BOARD_FLASH_SIZE (8 << 20)
#define BOARD_WRITE_SIZE 1
#define BOARD_SECTOR_SIZE 4096
#define BOARD_SLOT_SIZE (1 << 20)
#define BOARD_HALTS 0 /* whether the CPU stops while flash is written */
