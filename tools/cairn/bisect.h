// Pipelines that lie between that of -O0 and the one that a command line selects.
#pragma once

#include "arguments.h"

typedef struct Bisection {
  char *plain;  // the pipeline of -O0
  char **names; // of the selected pipeline's passes, with their options
  int count;
  char *storage, *mixed;
} Bisection;

/// Close it even after a failure.
bool bisection_open(Bisection *bisection, const Arguments *arguments, Problem *problem);
/// The first `count` passes, and then only what -O0 would still do. It holds until the next call.
const char *bisection_pipeline(Bisection *bisection, int count);
void bisection_close(Bisection *bisection);
