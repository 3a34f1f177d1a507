/* QEMU's mps2-an386, a Cortex-M4, with semihosting for its console. */

#include "board.h"

#define COPROCESSOR_ACCESS (*(volatile unsigned *)0xe000ed88)
#define TIMER ((volatile struct { unsigned control, value, reload; } *)0x40000000)

/* Under `-icount shift=0` an instruction takes a nanosecond, and the timer counts at 25 MHz. */
enum { INSTRUCTIONS_PER_TICK = 40 };
enum { WRITE_TEXT = 0x04, EXIT = 0x18, EXIT_SUCCEEDED = 0x20026, EXIT_FAILED = 0x20023 };
enum { PAINT = 0x5afec0de, PAINTED_WORDS = 64 << 10 };

extern unsigned stack_top[], data_image[], data_start[], data_end[], bss_start[], bss_end[];
int main(void);

static unsigned *stack_at_start;

static void semihost(unsigned operation, const void *argument) {
    register unsigned r0 __asm__("r0") = operation;
    register const void *r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}

void board_print(const char *text) { semihost(WRITE_TEXT, text); }

void board_start_measuring(void) {
    __asm__ volatile("mov %0, sp" : "=r"(stack_at_start));
    for (volatile unsigned *word = stack_at_start - PAINTED_WORDS; word < stack_at_start; word++) {
        *word = PAINT;
    }
    TIMER->reload = TIMER->value = ~0u;
    TIMER->control = 1;
}

struct cost board_stop_measuring(void) {
    unsigned ticks = ~TIMER->value;
    volatile unsigned *deepest = stack_at_start - PAINTED_WORDS;
    while (*deepest == PAINT) {
        deepest++;
    }
    return (struct cost){(unsigned long long)ticks * INSTRUCTIONS_PER_TICK, 4 * (stack_at_start - deepest)};
}

static void fault(void) { semihost(EXIT, (void *)EXIT_FAILED); }

void reset(void) {
    /* The floating-point unit starts switched off. */
    COPROCESSOR_ACCESS |= 0xf << 20;
    for (unsigned *from = data_image, *to = data_start; to < data_end;) {
        *to++ = *from++;
    }
    for (unsigned *word = bss_start; word < bss_end; word++) {
        *word = 0;
    }
    semihost(EXIT, (void *)(main() == 0 ? EXIT_SUCCEEDED : EXIT_FAILED));
}

__attribute__((section(".vectors"), used)) static const void *const vectors[] = {stack_top, reset, fault, fault};
