/* QEMU loads the whole image into SRAM, so code keeps running while the flash is written. */
MEMORY { sram (rwx) : ORIGIN = 0, LENGTH = 768K }
ENTRY(board_start)
SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > sram
    .ARM.exidx : { *(.ARM.exidx*) } > sram
    .data : ALIGN(4K) { *(.data*) } > sram
    .bss : ALIGN(4K) { bss_start = .; *(.bss*) *(COMMON) bss_end = .; } > sram
    stack_top = ORIGIN(sram) + LENGTH(sram);
}
