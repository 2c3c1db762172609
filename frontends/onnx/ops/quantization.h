// Affine quantisation. Scales and zero points broadcast against x, and a zero point may be NULL.
//
// `narrow-products` and `pack-weights` look for the forms that these functions build.
#pragma once

#include "frontends/onnx/node.h"

/// x - zero, in i32.
Value *centered(Builder *b, Value *x, Value *zero);
/// In f32, or in f64 for such a scale.
Value *dequantize(Builder *b, Value *x, Value *scale, Value *zero);
/// Rounds a value that has been divided by its scale, adds the zero point and saturates.
Value *saturate(Builder *b, Value *steps, Value *zero, Element to);

typedef struct Quantized {
  Value *x, *scale, *zero;
} Quantized;
/// To u8, over the tensor's own range.
Quantized quantize_dynamically(Builder *b, Value *x);

/// Quantises x so, multiplies it by centered weights that have this scale, and gives floats.
Value *dynamic_product(Builder *b, Value *x, Value *weights, Value *scale);

/// An optional input that has one element, or one for each position along an axis of x, or one for
/// each `block` of positions, ready to broadcast.
Value *parameter_along(Node *node, int k, const Value *x, int64_t axis, int64_t block);
/// Gives each of `size` positions along an axis its block's entry.
Value *spread_blocks(Builder *b, Value *entries, int axis, const Dim *size, int64_t block);
/// The i32 product of two matrices whose zero points are at these inputs.
Value *integer_product(Node *node, Value *x, int x_zero, Value *y, int y_zero);
