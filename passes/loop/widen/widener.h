// What the files behind widen.h share.
#pragma once

#include "passes/loop/widen.h"

typedef struct Widener {
  Builder *b;
  Target target;
  Mapping mapping; // each value to a scalar or a vector
  const Dim *lane;
  int lanes;
  Ops assumed;
  Dims data;   // the symbols that stand for a number from memory, another in each lane
  Map vectors; // by each of those: its numbers, as i64
  Value *mask; // NULL if all lanes are on. At least one is, wherever scalar code runs
  WideningCost *cost;
} Widener;

static inline bool is_vector(const Value *v) { return v->type->kind == TYPE_VECTOR; }
Value *as_vector(Widener *w, Value *v);
/// The conjunction of scalars or vectors. NULL stands for true.
Value *both(Widener *w, Value *x, Value *y);
Value *fold_vector(Builder *b, OpKind combiner, Value *vector);
/// Records the first obstacle, and returns NULL.
Value *give_up(Widener *w, const char *why);

// --- indices.c. The dims are mapped ones.

bool uses_data(const Widener *w, const Dim *d);
bool dim_varies(const Widener *w, const Dim *d);
/// The terms of `d` that differ between lanes.
const Dim *varying_part(const Widener *w, const Dim *d);
/// Its value in each lane, as i64. NULL after giving up.
Value *vector_of_dim(Widener *w, const Dim *d);
/// Of this many lanes, the first `count`.
Value *first_lanes(Builder *b, int lanes, const Dim *count);

Value *widen_holds(Widener *w, const Op *op);
Value *widen_dim(Widener *w, const Op *op);
void widen_bind(Widener *w, const Op *op);
void widen_assert(Widener *w, const Op *op);

// --- accesses.c

/// NULL for a store.
Value *widen_access(Widener *w, const Op *op);
