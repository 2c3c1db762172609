// ONNX's quantised operators. Their sums are exact, in i32.
#include "frontends/onnx/ops/quantization.h"

#include "frontends/onnx/ops/cast.h"
#include "frontends/onnx/ops/window.h"

Value *centered(Builder *b, Value *x, Value *zero) {
  x = cast(b, x, I32);
  return zero ? subtract(b, x, broadcast_to(b, cast(b, zero, I32), shape_of(x))) : x;
}

Value *dequantize(Builder *b, Value *x, Value *scale, Value *zero) {
  scale = widen(b, scale);
  Element real = element_of(scale);
  if (is_integer(element_of(x)))
    x = cast(b, centered(b, x, zero), real);
  else
    x = zero ? subtract(b, cast(b, x, real), cast(b, zero, real)) : cast(b, x, real);
  return multiply(b, x, broadcast_to(b, scale, shape_of(x)));
}

Value *saturate(Builder *b, Value *steps, Value *zero, Element to) {
  if (is_integer(to)) steps = unary(b, OP_ROUND, steps);
  if (zero && !(is_integer(to) && is_uniformly(zero, 0)))
    steps = add(b, steps, cast(b, zero, element_of(steps)));
  return cast_saturating(b, steps, to);
}

/// The least or the greatest of the elements and 0. Taking the rows first lets threads share them.
static Value *extreme(Builder *b, OpKind kind, Value *x) {
  if (rank_of(x) > 1) x = reduce(b, kind, x, INTS(rank_of(x) - 1));
  x = reshape(b, reduce(b, kind, flatten(b, x), INTS(0)), NO_SHAPE);
  return binary_real(b, kind, x, 0);
}

Quantized quantize_dynamically(Builder *b, Value *x) {
  Value *low = extreme(b, OP_MIN, x), *range = subtract(b, extreme(b, OP_MAX, x), low);
  Value *scale = choose(b, binary_real(b, OP_EQ, range, 0), like(b, range, 1),
                        binary_real(b, OP_DIV, range, UINT8_MAX));
  Value *zero = saturate(b, unary(b, OP_NEG, divide(b, low, scale)), NULL, U8);
  return (Quantized){saturate(b, divide(b, x, scale), zero, U8), scale, zero};
}

Value *dynamic_product(Builder *b, Value *x, Value *weights, Value *scale) {
  Quantized q = quantize_dynamically(b, x);
  Value *sums = matrix_product(b, centered(b, q.x, q.zero), weights);
  return dequantize(b, sums, multiply(b, q.scale, scale), NULL);
}

Value *spread_blocks(Builder *b, Value *entries, int axis, const Dim *size, int64_t block) {
  require(b, holds_le(b, dim_ceildiv_int(size, block), size_of(entries, axis)),
          "{} blocks of {} do not cover {} elements",
          DIMS(size_of(entries, axis), number(b, block), size));
  if (b->ctx->failed) return b->ctx->poison;
  Index source = identity_index(b->ctx, rank_of(entries));
  source.at[axis] = dim_floordiv_int(source.at[axis], block);
  return view(b, entries, with_size(shape_of(entries), axis, size), source);
}

Value *parameter_along(Node *node, int k, const Value *x, int64_t axis, int64_t block) {
  Builder *b = node->b;
  Value *parameter = optional_input(node, k);
  if (!parameter || shape_static_count(shape_of(parameter)) == 1)
    return parameter ? reshape(b, parameter, NO_SHAPE) : NULL;
  if (block <= 0 && rank_of(parameter) > 1) return parameter;
  int along = checked_axis(node, axis, rank_of(x));
  if (block <= 0) return align_at(b, parameter, along, rank_of(x));
  return spread_blocks(b, input_of_rank(node, k, rank_of(x)), along, size_of(x, along), block);
}

// --- Conversions

static Value *conversion_parameter(Node *node, int k) {
  return parameter_along(node, k, input(node, 0), int_attribute(node, "axis", 1),
                         int_attribute(node, "block_size", 0));
}

static Value *import_quantize(Node *node) {
  Builder *b = node->b;
  Value *scale = conversion_parameter(node, 1);
  Value *zero = conversion_parameter(node, 2);
  Element to = zero ? element_of(zero) : element_attribute(node, "output_dtype", U8);
  Element real = element_attribute(node, "precision", element_of(scale));
  if (!is_float(real) || real == F8E8M0) real = F32;
  Value *x = widen(b, cast(b, input(node, 0), real));
  x = widen(
      b, cast(b, divide(b, x, broadcast_to(b, widen(b, cast(b, scale, real)), shape_of(x))), real));
  if (is_integer(to) || int_attribute(node, "saturate", 1)) return saturate(b, x, zero, to);
  return cast(b, x, to);
}

static Value *import_dequantize(Node *node) {
  Value *scale = conversion_parameter(node, 1);
  Value *y = dequantize(node->b, input(node, 0), scale, conversion_parameter(node, 2));
  return cast(node->b, y, element_attribute(node, "output_dtype", element_of(scale)));
}

static Value *import_dynamic_quantize(Node *node) {
  Quantized q = quantize_dynamically(node->b, input(node, 0));
  set_output(node, 1, q.scale);
  set_output(node, 2, q.zero);
  return q.x;
}

// --- Products

Value *integer_product(Node *node, Value *x, int x_zero, Value *y, int y_zero) {
  Builder *b = node->b;
  x = centered(b, x, parameter_along(node, x_zero, x, -2, 0));
  y = centered(b, y, parameter_along(node, y_zero, y, -1, 0));
  return rank_of(x) && rank_of(y) ? matrix_product(b, x, y) : reject(node, "a factor is a scalar");
}

static Value *integer_conv(Node *node, Value *x, int x_zero, int weights, int weights_zero) {
  Value *w = input(node, weights);
  x = centered(node->b, x, parameter_along(node, x_zero, x, 1, 0));
  return convolve(node, x, centered(node->b, w, parameter_along(node, weights_zero, w, 0, 0)));
}

// The inputs of the QLinear products.
enum { X, X_SCALE, X_ZERO, W, W_SCALE, W_ZERO, Y_SCALE, Y_ZERO, BIAS };

/// The weights' scale lies along the last axis of the sums.
static Value *requantize(Node *node, Value *sums) {
  Builder *b = node->b;
  Value *scale = widen(b, parameter_along(node, X_SCALE, sums, -2, 0));
  scale = multiply(b, scale, widen(b, parameter_along(node, W_SCALE, sums, -1, 0)));
  scale = divide(b, scale, widen(b, parameter_along(node, Y_SCALE, sums, -2, 0)));
  Value *zero = parameter_along(node, Y_ZERO, sums, -2, 0);
  return saturate(b, multiply(b, cast(b, sums, element_of(scale)), scale), zero, element_of(zero));
}

static Value *import_matmul_integer(Node *node) {
  return integer_product(node, input(node, 0), 2, input(node, 1), 3);
}

static Value *import_qlinear_matmul(Node *node) {
  return requantize(node, integer_product(node, input(node, X), X_ZERO, input(node, W), W_ZERO));
}

static Value *import_conv_integer(Node *node) {
  return channels_first(node->b, integer_conv(node, image_input(node, 0), 2, 1, 3));
}

/// ONNX Runtime's own form may have its channels last.
static Value *import_qlinear_conv(Node *node) {
  Builder *b = node->b;
  bool is_last = node->variant && int_attribute(node, "channels_last", 0);
  Value *x = is_last ? channels_first(b, image_input(node, X)) : image_input(node, X);
  Value *sums = add_bias(b, integer_conv(node, x, X_ZERO, W, W_ZERO), optional_input(node, BIAS));
  Value *y = requantize(node, sums);
  return is_last ? y : channels_first(b, y);
}

const Operator quantization_operators[] = {
    OPERATOR("ConvInteger", 2, 4, import_conv_integer),
    OPERATOR("DequantizeLinear", 2, 3, import_dequantize),
    OPERATOR("DynamicQuantizeLinear", 1, 1, import_dynamic_quantize),
    OPERATOR("MatMulInteger", 2, 4, import_matmul_integer),
    OPERATOR("QLinearConv", 8, 9, import_qlinear_conv),
    OPERATOR("QLinearMatMul", 8, 8, import_qlinear_matmul),
    OPERATOR("QuantizeLinear", 2, 3, import_quantize),
    OPERATOR("DequantizeLinear", 2, 3, import_dequantize, .domain = MICROSOFT),
    OPERATOR("QLinearConv", 8, 9, import_qlinear_conv, .domain = MICROSOFT, .variant = true),
    OPERATOR("QuantizeLinear", 2, 3, import_quantize, .domain = MICROSOFT),
    {0},
};
