// Times a stage of the compilation, for --time-passes.
#pragma once

#include "support/text.h"

typedef struct Stopwatch {
  double elapsed, processor; // in milliseconds. The processor time is that of all threads
} Stopwatch;

Stopwatch start_stopwatch(void);
/// Appends a line with the stage's name and the times since the start.
void print_stopwatch(Text *out, Stopwatch start, const char *stage);
