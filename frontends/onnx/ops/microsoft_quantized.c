// The operators that ONNX Runtime's quantiser writes.
#include "frontends/onnx/ops/activation.h"
#include "frontends/onnx/ops/matrix.h"
#include "frontends/onnx/ops/normalization.h"
#include "frontends/onnx/ops/quantization.h"
#include "frontends/onnx/ops/window.h"

// --- QLinear operators: dequantise, compute, and quantise again

static Value *single(Node *node, int k) {
  return has_input(node, k) ? reshape(node->b, input(node, k), NO_SHAPE) : NULL;
}

/// Input k, whose scale and zero point follow it.
static Value *real_input(Node *node, int k) {
  Value *scale = reshape(node->b, input(node, k + 1), NO_SHAPE);
  return dequantize(node->b, input(node, k), scale, single(node, k + 2));
}

/// By the scale at input k, and the zero point after it.
static Value *quantized(Node *node, Value *y, int k, Element to) {
  y = divide(node->b, y, reshape(node->b, input(node, k), NO_SHAPE));
  return saturate(node->b, y, single(node, k + 1), to);
}

static Value *import_binary(Node *node) {
  Value *x = real_input(node, 0);
  return quantized(node, apply(node->b, node->variant, x, real_input(node, 3)), 6,
                   element_of(input(node, 0)));
}

static Value *unary_result(Node *node, Value *y) {
  return quantized(node, y, 3, element_of(input(node, 0)));
}

static Value *import_sigmoid(Node *node) {
  return unary_result(node, sigmoid(node->b, real_input(node, 0)));
}

static Value *import_leaky_relu(Node *node) {
  return unary_result(
      node, leaky_relu(node->b, real_input(node, 0), real_attribute(node, "alpha", 0.01F)));
}

/// The default axis is the last, whatever the opset that it stands for.
static Value *import_softmax(Node *node) {
  input_of_rank_at_least(node, 0, 1);
  Value *x = real_input(node, 0);
  int64_t opset = required_int_attribute(node, "opset");
  if (has_failed(node)) return x;
  return unary_result(node, has_attribute(node, "axis") ? along_axis(node, x, opset, softmax)
                                                        : softmax(node->b, x, rank_of(x) - 1));
}

static Value *import_pool(Node *node) {
  Builder *b = node->b;
  image_input(node, 0);
  bool is_global = node->variant, is_last = int_attribute(node, "channels_last", 0);
  Value *x = real_input(node, 0);
  if (has_failed(node)) return x;
  if (is_last) x = channels_first(b, x);
  x = is_global ? mean(b, x, axes_between(b, 2, rank_of(x))) : average_pool(node, x, true);
  return unary_result(node, is_last ? channels_last(b, x) : x);
}

static Value *import_concat(Node *node) {
  Values parts = {0};
  for (int k = 2; k < node->inputs.count; k += 3)
    PUSH(node->b->ctx->arena, parts,
         quantized(node, real_input(node, k), 0, element_of(input(node, k))));
  return concat(node->b, parts, axis_attribute(node, 0, rank_of(parts.items[0])));
}

static Value *import_where(Node *node) {
  Value *x = real_input(node, 1);
  return quantized(node, where(node->b, input(node, 0), x, real_input(node, 4)), 7,
                   element_of(input(node, 1)));
}

// --- Products of 8-bit integers

static Value *import_gemm(Node *node) {
  enum { A, A_SCALE, A_ZERO, B, B_SCALE, B_ZERO, C, Y_SCALE, Y_ZERO };
  Builder *b = node->b;
  Value *x = gemm_factor(node, A, "transA");
  Value *sums = integer_product(node, x, A_ZERO, gemm_factor(node, B, "transB"), B_ZERO);
  if (has_input(node, C)) sums = add(b, sums, input(node, C));
  Value *scale = scaled(b, multiply(b, input(node, A_SCALE), input(node, B_SCALE)),
                        real_attribute(node, "alpha", 1));
  if (!has_input(node, Y_SCALE)) return dequantize(b, sums, scale, NULL);
  sums = dequantize(b, sums, divide(b, scale, input(node, Y_SCALE)), NULL);
  return saturate(b, sums, single(node, Y_ZERO), element_of(input(node, Y_ZERO)));
}

static Value *import_integer_to_float(Node *node) {
  enum { A, B, A_SCALE, B_SCALE, A_ZERO, B_ZERO, BIAS };
  Builder *b = node->b;
  Value *sums = integer_product(node, input(node, A), A_ZERO, input(node, B), B_ZERO);
  Value *y = dequantize(
      b, sums, multiply(b, widen(b, input(node, A_SCALE)), widen(b, input(node, B_SCALE))), NULL);
  if (has_input(node, BIAS)) y = add(b, y, widen(b, input(node, BIAS)));
  return cast(b, y, element_of(input(node, A_SCALE)));
}

static Value *import_dynamic_matmul(Node *node) {
  enum { A, B, B_SCALE, B_ZERO, BIAS };
  Builder *b = node->b;
  Value *x = input_of_rank_at_least(node, A, 1), *w = input_of_rank_at_least(node, B, 1);
  w = centered(b, w, parameter_along(node, B_ZERO, w, -1, 0));
  return add_bias(b, dynamic_product(b, x, w, input(node, B_SCALE)), optional_input(node, BIAS));
}

static Value *import_product_of_words(Node *node) {
  Builder *b = node->b;
  Value *x = input_of_rank_at_least(node, 0, 1), *y = input_of_rank_at_least(node, 1, 1);
  Element sum = element_of(x) == U16 && element_of(y) == U16 ? U32 : I32;
  return matrix_product(b, cast(b, x, sum), cast(b, y, sum));
}

#define QUANTIZED(...) OPERATOR(__VA_ARGS__, .domain = MICROSOFT)

const Operator microsoft_quantized_operators[] = {
    QUANTIZED("DynamicQuantizeMatMul", 3, 5, import_dynamic_matmul),
    QUANTIZED("MatMulInteger16", 2, 2, import_product_of_words),
    QUANTIZED("MatMulIntegerToFloat", 4, 7, import_integer_to_float),
    QUANTIZED("QGemm", 6, 9, import_gemm),
    QUANTIZED("QLinearAdd", 2, 8, import_binary, .variant = OP_ADD),
    QUANTIZED("QLinearAveragePool", 2, 5, import_pool),
    QUANTIZED("QLinearConcat", 5, ANY, import_concat),
    QUANTIZED("QLinearGlobalAveragePool", 5, 5, import_pool, .variant = true),
    QUANTIZED("QLinearLeakyRelu", 2, 5, import_leaky_relu),
    QUANTIZED("QLinearMul", 2, 8, import_binary, .variant = OP_MUL),
    QUANTIZED("QLinearSigmoid", 2, 5, import_sigmoid),
    QUANTIZED("QLinearSoftmax", 2, 5, import_softmax),
    QUANTIZED("QLinearWhere", 9, 9, import_where),
    {0},
};
