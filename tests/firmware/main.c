/* Runs an export called `net` on the inputs of `runs.h`, and prints its outputs in hexadecimal.
 * `cargo xtask firmware` writes that header, and builds this for the host and for a Cortex-M4. */

#include "board.h"
#include "net.h"
#include "runs.h"

static _Alignas(NET_ARENA_ALIGNMENT) unsigned char arena[NET_ARENA_BYTES + 1];

static void print_hex(const char *label, const unsigned char *bytes, unsigned long count) {
    board_print(label);
    for (unsigned long at = 0; at < count; at++) {
        char digits[] = {"0123456789abcdef"[bytes[at] >> 4], "0123456789abcdef"[bytes[at] & 15], 0};
        board_print(digits);
    }
    board_print("\n");
}

static void print_number(const char *label, unsigned long long number) {
    print_hex(label, (const unsigned char *)&number, sizeof number);
}

static int run(int index) {
    /* A run must not rely on what its arena holds. */
    for (unsigned long at = 0; at < sizeof arena; at++) {
        arena[at] = 0xa5;
    }
    board_start_measuring();
    int status = net_run(arena, INPUTS[index], OUTPUTS);
    struct cost cost = board_stop_measuring();

    print_number("instructions ", cost.instructions);
    print_number("stack ", cost.stack_bytes);
    for (int output = 0; output < NET_OUTPUTS; output++) {
        print_hex("output ", OUTPUTS[output], OUTPUT_BYTES[output]);
    }
    return status || arena[NET_ARENA_BYTES] != 0xa5;
}

int main(void) {
    int failed = net_run(arena + 1, INPUTS[0], OUTPUTS) != NET_BAD_ARGUMENT && NET_ARENA_BYTES > 0;
    for (int index = 0; index < RUNS; index++) {
        failed |= run(index);
    }
    net_reset();
    return failed | run(0);
}
