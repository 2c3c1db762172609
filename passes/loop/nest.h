// Finding and rebuilding perfect loop nests, for the passes that reorder them.
#pragma once

#include "dialect/loop.h"
#include "ir/clone.h"

/// Loops of one kind, outermost first, each of which holds only the next. They all start at 0, and
/// no bound depends on the others' variables.
typedef struct PerfectNest {
  int depth;
  Op *loops[MAX_RANK];
  Shape sizes;
} PerfectNest;

/// The longest that starts at `loop`. It is empty if the loop does not start at 0.
PerfectNest perfect_nest(Op *loop);
static inline Region *nest_body(const PerfectNest *nest) {
  return body_of(nest->loops[nest->depth - 1]);
}

/// Copies the innermost body with its variables at `index`, and returns what it yields.
Values clone_nest_body(Builder *b, const PerfectNest *nest, Index index, Values carried);

/// Replaces a loop's results and erases it.
void replace_loop(Op *loop, Values results);

/// How far the position of a flat load or store moves with each step of `loop`. NULL for other ops,
/// and where it does not move evenly.
const Dim *access_stride(const Op *access, const Op *loop);

bool contains_loop(const Op *op, LoopKind kind);
