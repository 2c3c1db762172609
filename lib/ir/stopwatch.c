#include "ir/stopwatch.h"

#include <time.h>

static double read_clock(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

Stopwatch start_stopwatch(void) {
  return (Stopwatch){read_clock(CLOCK_MONOTONIC), read_clock(CLOCK_PROCESS_CPUTIME_ID)};
}

void print_stopwatch(Text *out, Stopwatch start, const char *stage) {
  Stopwatch now = start_stopwatch();
  text_printf(out, "%10.2f ms  %-20s %10.2f ms of processor time\n", now.elapsed - start.elapsed,
              stage, now.processor - start.processor);
}
