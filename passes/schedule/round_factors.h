// Multiplying f32 with a narrow instruction, where {precision} allows it.
#pragma once

#include "dialect/precision.h"
#include "passes/schedule/schedule.h"

/// Whether the target could multiply this product at the graph level so, if that were allowed.
bool can_round_to(Op *module, const Constants *constants, Op *op, Precision precision);

typedef VEC(const Multiply *) Multiplies;
/// The narrow instructions that the site's product may round its factors for.
Multiplies find_roundings(const Site *site);

static inline bool rounds_factors(const Op *op, const Schedule *schedule) {
  return schedule->multiply && schedule->multiply != &FMA && element_of(operand(op, 0)) == F32;
}

/// The cycles of so many multiply-adds, beside which so many weights are read.
double product_cycles(const Site *site, double multiplies, double weights);
/// The cycles that `round_factors` adds, for one image.
double rounding_cycles(const Site *site);

/// Weights as `units` times `codes`.
typedef struct Columns {
  Value *codes, *units;
} Columns;
/// Each column, which spans the axes from `first` to the last but one, has a unit of its own.
Columns round_columns(Builder *b, Value *weights, int first, const Multiply *m);

/// Replaces a matmul or a convolution of f32 by one of narrow factors, and returns that.
Op *round_factors(Op *op, const Multiply *m);
