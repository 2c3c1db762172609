// Copying a loop's body so that one pass through it does the work of several iterations.
#pragma once

#include "passes/loop/nest.h"

/// What widening has found. One of these serves all the copies made of a loop.
typedef struct WideningCost {
  const char *obstacle; // why the loop cannot be widened, or NULL
  int gathers;          // accesses whose lanes are not neighbours
  int arithmetic;       // on vectors
} WideningCost;

typedef struct Lanes {
  int count;
  const Dim *first;  // the iteration in lane 0
  const Dim *active; // how many lanes count, at least one; NULL for all
} Lanes;

/// `carried` are vectors, and so is what it returns for the next iteration. After a failure, which
/// `cost` records, what it has emitted is meaningless.
Values widen_body(Builder *b, const Op *loop, Lanes lanes, Values carried, WideningCost *cost);
