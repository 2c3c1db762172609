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

static Value *import_softmax(Node *node) {
  Value *x = real_input(node, 0);
  return unary_result(node, along_axis(node, x, required_int_attribute(node, "opset"), softmax));
}

static Value *import_pool(Node *node) {
  Builder *b = node->b;
  image_input(node, 0);
  bool is_global = node->variant, is_last = int_attribute(node, "channels_last", 0);
  Value *x = real_input(node, 0);
  if (has_failed(node)) return x;
  if (is_last) x = channels_first(b, x);
  x = is_global ? mean(b, x, axes_between(b, 2, rank_of(x))) : average_pool(node, x);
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
  Quantized a = quantize_dynamically(b, input_of_rank_at_least(node, A, 1));
  Value *w = input_of_rank_at_least(node, B, 1);
  w = centered(b, w, parameter_along(node, B_ZERO, w, -1, 0));
  Value *sums = matrix_product(b, centered(b, a.x, a.zero), w);
  return add_bias(b, dequantize(b, sums, multiply(b, a.scale, input(node, B_SCALE)), NULL),
                  optional_input(node, BIAS));
}

// --- Weights in blocks, each with a scale

static int bits_attribute(Node *node) {
  int64_t bits = int_attribute(node, "bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) unsupported(node, "only 2, 4 and 8 bits are supported");
  return has_failed(node) ? 8 : (int)bits;
}

static int64_t block_attribute(Node *node) {
  int64_t block = int_attribute(node, "block_size", 128);
  if (block < 1 || block > INT32_MAX) reject(node, "its block_size must be positive");
  return has_failed(node) ? 1 : block;
}

/// The first `count` fields of the bytes along the last axis, from each byte's low bits up or down.
static Value *unpacked(Builder *b, Value *bytes, int bits, const Dim *count, bool high_first) {
  int last = rank_of(bytes) - 1, fields = 8 / bits;
  if (element_of(bytes) != U8 || last < 0)
    return refuse(b, "packed weights must be a list of uint8");
  Value *shifts = progression(b, I32, number(b, high_first ? 8 - bits : 0),
                              number(b, high_first ? -bits : bits), number(b, fields));
  Value *x = apply(b, OP_SHR, cast(b, unsqueeze(b, bytes, last + 1), I32), shifts);
  if (defined_by(x, OP_SHR)) set_flag(x->op, "loose");
  x = cast(b, x, bits == 2 ? U2 : bits == 4 ? U4 : U8);
  x = reshape(b, x, with_size(shape_of(bytes), last, dim_mul_int(size_of(bytes, last), fields)));
  require(b, holds_le(b, count, size_of(x, last)), "{} packed numbers are needed, but there are {}",
          DIMS(count, size_of(x, last)));
  return slice(b, x, last, number(b, 0), count);
}

static Value *as_rows(Builder *b, Value *x, const Dim *rows) {
  return reshape(b, x,
                 SHAPE(rows, exact_share(b, size_between(x, 0, rank_of(x)), rows, "numbers")));
}

/// [N, K]
static Shape weights_shape(Node *node) {
  const Dim *columns = checked_size(node->b, number(node->b, required_int_attribute(node, "N")));
  return SHAPE(columns, checked_size(node->b, number(node->b, required_int_attribute(node, "K"))));
}

static Value *times_transposed(Node *node, Value *weights, Value *bias) {
  Builder *b = node->b;
  Value *x = input_of_rank_at_least(node, 0, 1);
  if (has_failed(node)) return x;
  Value *y = matrix_product(b, widen(b, x), transpose(b, weights, INTS(1, 0)));
  return cast(b, add_bias(b, y, bias ? widen(b, bias) : NULL), element_of(x));
}

static Value *import_matmul_bits(Node *node) {
  enum { B = 1, SCALES, ZEROS, GROUPS, BIAS };
  Builder *b = node->b;
  if (has_input(node, GROUPS)) return unsupported(node, "its input g_idx is not supported");
  int bits = bits_attribute(node);
  int64_t block = block_attribute(node);
  Shape shape = weights_shape(node);
  Value *codes = unpacked(b, as_rows(b, input(node, B), shape.at[0]), bits, shape.at[1], false);
  Value *scales =
      spread_blocks(b, as_rows(b, input(node, SCALES), shape.at[0]), 1, shape.at[1], block);
  Value *zeros = filled(b, U8, NO_SHAPE, 1 << (bits - 1));
  if (has_input(node, ZEROS)) {
    zeros = as_rows(b, input(node, ZEROS), shape.at[0]);
    if (is_float(element_of(zeros)))
      codes = cast(b, codes, F32);
    else
      zeros = unpacked(b, zeros, bits, dim_ceildiv_int(shape.at[1], block), false);
    zeros = spread_blocks(b, zeros, 1, shape.at[1], block);
  }
  return times_transposed(node, dequantize(b, codes, scales, zeros), optional_input(node, BIAS));
}

/// The two 4-bit codes of bitsandbytes: a small float, and quantiles of the normal distribution.
static const float four_bit_codes[2][16] = {
    {0, 1.0F / 192, 2.0F / 3, 1, 1.0F / 3, 0.5F, 1.0F / 6, 0.25F, -0.0F, -1.0F / 192, -2.0F / 3, -1,
     -1.0F / 3, -0.5F, -1.0F / 6, -0.25F},
    {-1, -0.69619280F, -0.52507305F, -0.39491749F, -0.28444138F, -0.18477343F, -0.09105004F, 0,
     0.07958030F, 0.16093020F, 0.24611230F, 0.33791524F, 0.44070983F, 0.56261700F, 0.72295684F, 1},
};

static Value *import_matmul_bnb4(Node *node) {
  Builder *b = node->b;
  if (!int_attribute(node, "transB", 1)) return unsupported(node, "only transB=1 is supported");
  Shape shape = weights_shape(node);
  const Dim *count = shape_product(b->ctx, shape);
  Value *codes = unpacked(b, flatten(b, input(node, 1)), 4, count, true);
  Value *table = tensor_of_bytes(b, F32, SHAPE(number(b, 16)),
                                 four_bit_codes[required_int_attribute(node, "quant_type") != 0]);
  Value *scales =
      spread_blocks(b, widen(b, flatten(b, input(node, 2))), 0, count, block_attribute(node));
  return times_transposed(
      node, reshape(b, multiply(b, take(b, table, 0, cast(b, codes, I32)), scales), shape), NULL);
}

static Value *import_gather_blocks(Node *node) {
  Builder *b = node->b;
  Value *codes = input_of_rank_at_least(node, 0, 1),
        *scales = input_of_rank(node, 2, rank_of(codes));
  Value *zeros = has_input(node, 3) ? input_of_rank(node, 3, rank_of(codes)) : NULL;
  int axis = checked_axis(node, int_attribute(node, "gather_axis", 0), rank_of(codes));
  int along = checked_axis(node, int_attribute(node, "quantize_axis", 1), rank_of(codes));
  int bits = element_of(codes) == U8 ? bits_attribute(node) : 0;
  int64_t block = block_attribute(node);
  if (bits) {
    codes = unpacked(b, codes, bits, dim_mul_int(size_of(codes, -1), 8 / bits), false);
    zeros = zeros ? unpacked(b, zeros, bits, size_of(scales, -1), false)
                  : filled(b, U8, shape_of(scales), 1 << (bits - 1));
  }
  Value *positions = checked_positions(b, index_input(node, 1), size_of(codes, axis));
  scales = broadcast_to(b, spread_blocks(b, scales, along, size_of(codes, along), block),
                        shape_of(codes));
  if (zeros)
    zeros = broadcast_to(b, spread_blocks(b, zeros, along, size_of(codes, along), block),
                         shape_of(codes));
  Value *y = dequantize(b, take(b, codes, axis, positions), take(b, scales, axis, positions),
                        zeros ? take(b, zeros, axis, positions) : NULL);
  return cast(b, y, element_of(scales));
}

#define QUANTIZED(...) OPERATOR(__VA_ARGS__, .domain = MICROSOFT)

const Operator microsoft_quantized_operators[] = {
    QUANTIZED("DynamicQuantizeMatMul", 3, 5, import_dynamic_matmul),
    QUANTIZED("GatherBlockQuantized", 3, 4, import_gather_blocks),
    QUANTIZED("MatMulBnb4", 3, 3, import_matmul_bnb4),
    QUANTIZED("MatMulIntegerToFloat", 4, 7, import_integer_to_float),
    QUANTIZED("MatMulNBits", 3, 6, import_matmul_bits),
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
