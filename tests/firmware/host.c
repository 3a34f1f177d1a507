/* The host, which measures nothing. */

#include <stdio.h>

#include "board.h"

void board_print(const char *text) { fputs(text, stdout); }

void board_start_measuring(void) {}

struct cost board_stop_measuring(void) { return (struct cost){0, 0}; }
