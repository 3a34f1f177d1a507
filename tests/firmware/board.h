/* What `main.c` needs of the machine that it runs on. */

struct cost {
    unsigned long long instructions;
    unsigned long stack_bytes;
};

void board_print(const char *text);
void board_start_measuring(void);
struct cost board_stop_measuring(void);
