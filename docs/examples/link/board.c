// Starts a program on a Cortex-M4. Newlib's `_start` then clears .bss and calls `main`.
#include <stdint.h>
#include <string.h>

// From board.ld and newlib.
extern char stack_top[], data_start[], data_end[], data_in_flash[];
void start_program(void) __asm__("_start");

static void reset(void) {
  *(volatile uint32_t *)0xE000ED88 |= 0xF << 20; // turns the floating-point unit on
  memcpy(data_start, data_in_flash, (size_t)(data_end - data_start));
  start_program();
}

const struct {
  char *stack;
  void (*reset)(void);
} vectors __attribute__((section(".vectors"))) = {stack_top, reset};
