// A matmul of a few vectors and a matrix, as the schedule `thin` and its emitter see it.
#pragma once

#include "passes/schedule/schedule.h"

/// With no more rows or columns than this, packing the other side costs more than it gains.
enum { FEW_VECTORS = 8 };

typedef struct Thin {
  Op *op;
  int side;           // the operand that is the matrix. The other has the vectors
  const Dim *vectors; // how many there are
  const Dim *outputs; // of each
  const Dim *depth;
  bool is_along_depth; // the matrix has its neighbours along the depth side by side in memory
} Thin;

Thin read_thin(Op *matmul);

/// Sets the fields that `emit_thin` obeys, but for {tasks}.
void plan_thin(const Site *site, Schedule *schedule);
