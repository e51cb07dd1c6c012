/* The firmware has the first 64 KiB of flash, and the receiver the rest. The stack is at the bottom
 * of RAM, so that an overflow faults instead of damaging data. */
MEMORY {
    flash (rx) : ORIGIN = 0, LENGTH = 64K
    ram (rw) : ORIGIN = 0x20000000, LENGTH = 16K
}
ENTRY(board_start)
SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > flash
    .ARM.exidx : { *(.ARM.exidx*) } > flash
    .stack (NOLOAD) : { . += 4K; stack_top = .; } > ram
    .data : { data_start = .; *(.data*) data_end = .; } > ram AT > flash
    data_image = LOADADDR(.data);
    .bss : { bss_start = .; *(.bss*) *(COMMON) bss_end = .; } > ram
}
