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

/// The same for one loop that carries nothing.
void clone_loop_body(Builder *b, Op *loop, const Dim *i);

/// Replaces a loop's results and erases it.
void replace_loop(Op *loop, Values results);

/// How far the position of a flat load or store moves with each step of `loop`. NULL for other ops,
/// and where it does not move evenly.
const Dim *access_stride(const Op *access, const Op *loop);

/// The op that combines carried value k with a new one, if that is all that happens to it.
const Op *combining_op(const Op *loop, int k);
static inline OpKind combiner_of(const Op *op) {
  return op->kind == OP_FMA ? OP_ADD : (OpKind)op->kind;
}

bool contains_loop(const Op *op, LoopKind kind);
/// Whether it is an independent loop from 0 with no other in it, which `vectorize` will try.
bool is_innermost_independent(const Op *op);

typedef VEC(const Atom *) Atoms;
/// The divisions, minima and the like of the loop's variable, in its body.
Atoms atoms_of_variable(const Op *loop);

/// Divisors up to this one give patterns of lanes that shuffles can make.
enum { LONGEST_PERIOD = 8 };
/// The odd factor that a count of lanes needs, for each vector to start a period of the loads'
/// pattern.
int odd_period(const Op *loop);

/// A lower bound of `d` over the loops inside `loop`, in terms of its variable and of what is
/// defined before it. NULL if there is none.
const Dim *least_in_iteration(const Dim *d, const Op *loop);
