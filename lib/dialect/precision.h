// The attribute {precision}: what a product of f32 may round its factors to. A module has it for
// all of its products, and a matmul or a convolution for itself; see docs/numerics.md.
#pragma once

#include "dialect/multiply.h"

typedef enum Precision {
  PRECISION_F32,
  PRECISION_INT16,
  PRECISION_BF16,
  PRECISION_INT8, // or int16
  PRECISION_COUNT
} Precision;

const char *precision_name(Precision precision);
/// PRECISION_COUNT for a name that is none.
Precision precision_named(const char *name);
Precision precision_of(const Op *module, const Op *product);
/// What multiplying f32 with this instruction rounds it to.
Precision precision_of_multiply(const Multiply *m);
bool precision_allows(Precision precision, const Multiply *m);

/// Gives a product that takes the place of another what was chosen for that one.
void inherit_choices(Op *product, const Op *original);
