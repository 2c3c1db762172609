// A matmul or a convolution at the graph level, as the two sides of a graph.product.
#pragma once

#include "dialect/access.h"

typedef struct Unfolded {
  Value *left;            // [rows..., groups, depth...], which strides can address
  Value *right;           // [groups, depth..., n]
  const Dim *line_length; // how many of the rows lie an even stride apart
  Dims padding;           // where the left side is 0, as the dims of a graph.product say it
} Unfolded;

/// A convolution's left side is a sliding view of its padded input, so there is no im2col.
Unfolded unfold_product(Builder *b, const Op *module, const Op *op);
/// The part of a convolution's padded input that its windows cover.
Value *padded_input(Builder *b, const Op *op);
