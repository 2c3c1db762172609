// Copying a loop's body so that one pass through it does the work of several iterations.
#pragma once

#include "dialect/target.h"
#include "passes/loop/nest.h"

/// What widening has found. One of these serves all the copies made of a loop.
typedef struct WideningCost {
  const char *obstacle; // why the loop cannot be widened, or NULL
  int gathers;          // accesses that move their lanes one by one, or nearly so
  int accesses;         // that move a whole vector
  int shuffles;         // loads whose lanes are picked out of a few vectors
  int masks;            // conditions on which the lanes disagree
  int arithmetic;       // on vectors
  int shared;           // scalar work, which is done once for all lanes
} WideningCost;

typedef struct Lanes {
  int count;
  const Dim *first;  // the iteration in lane 0
  const Dim *active; // how many lanes count, at least one; NULL for all
  Ops assumed;       // the `holds` that are known to be true in every lane
} Lanes;

/// `carried` are vectors, and so is what it returns for the next iteration. After a failure, which
/// `cost` records, what it has emitted is meaningless.
Values widen_body(Builder *b, Target target, const Op *loop, Lanes lanes, Values carried,
                  WideningCost *cost);
