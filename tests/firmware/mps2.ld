MEMORY {
    flash : ORIGIN = 0x00000000, LENGTH = 4M
    ram : ORIGIN = 0x20000000, LENGTH = 4M
}

ENTRY(reset)
stack_top = ORIGIN(ram) + LENGTH(ram);

SECTIONS {
    .vectors : { KEEP(*(.vectors)) } > flash
    /* The library is apart from the test's own code and inputs, so that it can be measured. */
    .model_code : { *libnet.a:*(.text .text.*) } > flash
    .model_constants : { *libnet.a:*(.rodata .rodata.*) } > flash
    .text : { *(.text .text.* .rodata .rodata.*) } > flash
    .data : ALIGN(8) { data_start = .; *(.data .data.*) . = ALIGN(8); data_end = .; } > ram AT > flash
    data_image = LOADADDR(.data);
    .bss (NOLOAD) : ALIGN(8) { bss_start = .; *(.bss .bss.* COMMON) . = ALIGN(8); bss_end = .; } > ram
    /DISCARD/ : { *(.ARM.exidx .ARM.exidx.* .ARM.extab .ARM.extab.*) }
}
