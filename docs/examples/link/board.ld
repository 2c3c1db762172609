/* Arm's MPS2 board with a Cortex-M4 (AN386). The weights stay in flash. */
MEMORY {
  flash (rx) : ORIGIN = 0x00000000, LENGTH = 4M
  ram (rw) : ORIGIN = 0x21000000, LENGTH = 16M
}
SECTIONS {
  .text : { KEEP(*(.vectors)) *(.text* .rodata* .cairn.*) } > flash
  .init : { KEEP(*(.init)) KEEP(*(.fini)) } > flash
  .ARM.exidx : { *(.ARM.exidx*) } > flash
  .data : { data_start = .; *(.data*) data_end = .; } > ram AT > flash
  .bss : { __bss_start__ = .; *(.bss* COMMON) __bss_end__ = .; } > ram
  end = .;
  __end__ = .;
  data_in_flash = LOADADDR(.data);
  stack_top = ORIGIN(ram) + LENGTH(ram);
}
