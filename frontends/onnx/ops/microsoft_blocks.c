// ONNX Runtime's weights of a few bits, in blocks that each have a scale.
#include "frontends/onnx/ops/microsoft_blocks.h"

#include "dialect/access.h"
#include "frontends/onnx/ops/quantization.h"
#include "frontends/onnx/ops/window.h"

int bits_attribute(Node *node, const char *name, int fallback) {
  int64_t bits = int_attribute(node, name, fallback);
  if (bits != 2 && bits != 4 && bits != 8) unsupported(node, "its %s must be 2, 4 or 8", name);
  return has_failed(node) ? 8 : (int)bits;
}

static int64_t block_attribute(Node *node) {
  int64_t block = int_attribute(node, "block_size", 128);
  if (block < 1 || block > INT32_MAX) reject(node, "its block_size must be positive");
  return has_failed(node) ? 1 : block;
}

Value *unpacked(Builder *b, Value *bytes, int bits, const Dim *count, bool high_first) {
  return unpacked_as(b, bytes, bits == 2 ? U2 : bits == 4 ? U4 : U8, count, high_first);
}

Value *unpacked_as(Builder *b, Value *bytes, Element element, const Dim *count, bool high_first) {
  int bits = element_info(element)->bits, last = rank_of(bytes) - 1, fields = 8 / bits;
  if (element_of(bytes) != U8 || last < 0)
    return refuse(b, "packed weights must be a list of uint8");
  Value *shifts = progression(b, I32, number(b, high_first ? 8 - bits : 0),
                              number(b, high_first ? -bits : bits), number(b, fields));
  Value *x = apply(b, OP_SHR, cast(b, unsqueeze(b, bytes, last + 1), I32), shifts);
  if (defined_by(x, OP_SHR)) set_flag(x->op, "in_range");
  x = cast(b, x, element);
  x = reshape(b, x, with_size(shape_of(bytes), last, dim_mul_int(size_of(bytes, last), fields)));
  require(b, holds_le(b, count, size_of(x, last)), "{} packed numbers are needed, but there are {}",
          DIMS(count, size_of(x, last)));
  return slice(b, x, last, number(b, 0), count);
}

void allow_rounding(Node *node, Value *y) {
  enum { IN_BYTES = 4 }; // the lower levels allow f16 or bf16, and get f32
  Op *product = defined_by(source_tensor(y), OP_MATMUL);
  if (int_attribute(node, "accuracy_level", 0) == IN_BYTES && product)
    set_flag(product, "rounds_left");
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
  allow_rounding(node, y);
  return cast(b, add_bias(b, y, bias ? widen(b, bias) : NULL), element_of(x));
}

/// Gives each of the K columns the entry of its block, which `g_idx` may list.
static Value *by_column(Node *node, Value *entries, const Dim *columns) {
  enum { GROUPS = 4 };
  Builder *b = node->b;
  int64_t block = block_attribute(node);
  if (!has_input(node, GROUPS)) return spread_blocks(b, entries, 1, columns, block);
  Value *groups = flatten(b, index_input(node, GROUPS));
  require(b, holds_le(b, columns, size_of(groups, 0)), "g_idx has {} entries for {} columns",
          DIMS(size_of(groups, 0), columns));
  groups = slice(b, groups, 0, number(b, 0), columns);
  return take(b, entries, 1, checked_positions(b, groups, size_of(entries, 1)));
}

static Value *import_matmul_bits(Node *node) {
  enum { B = 1, SCALES, ZEROS, BIAS = 5 };
  Builder *b = node->b;
  int bits = bits_attribute(node, "bits", 4);
  Shape shape = weights_shape(node);
  Value *codes = unpacked(b, as_rows(b, input(node, B), shape.at[0]), bits, shape.at[1], false);
  Value *scales = by_column(node, as_rows(b, input(node, SCALES), shape.at[0]), shape.at[1]);
  Value *zeros = filled(b, U8, NO_SHAPE, 1 << (bits - 1));
  if (has_input(node, ZEROS)) {
    zeros = as_rows(b, input(node, ZEROS), shape.at[0]);
    if (is_float(element_of(zeros)))
      codes = cast(b, codes, F32);
    else
      zeros = unpacked(b, zeros, bits, dim_ceildiv_int(shape.at[1], block_attribute(node)), false);
    zeros = by_column(node, zeros, shape.at[1]);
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
  require_default(node, "transB", 1);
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

/// A position that is out of range gives zeros.
static Value *import_gather_blocks(Node *node) {
  Builder *b = node->b;
  Value *codes = input_of_rank_at_least(node, 0, 1),
        *scales = input_of_rank(node, 2, rank_of(codes));
  Value *zeros = has_input(node, 3) ? input_of_rank(node, 3, rank_of(codes)) : NULL;
  int axis = checked_axis(node, int_attribute(node, "gather_axis", 0), rank_of(codes));
  int along = checked_axis(node, int_attribute(node, "quantize_axis", 1), rank_of(codes));
  int bits = element_of(codes) == U8 ? bits_attribute(node, "bits", 4) : 0;
  int64_t block = int_attribute(node, "block_size", 1) ? block_attribute(node) : INT32_MAX;
  if (bits) {
    codes = unpacked(b, codes, bits, dim_mul_int(size_of(codes, -1), 8 / bits), false);
    zeros = zeros ? unpacked(b, zeros, bits, size_of(scales, -1), false)
                  : filled(b, U8, shape_of(scales), 1 << (bits - 1));
  }
  Value *positions = cast(b, index_input(node, 1), I64);
  Value *size = dim_value(b, size_of(codes, axis), I64);
  Value *inside =
      both(b, apply(b, OP_LE, unary(b, OP_NEG, size), positions), less(b, positions, size));
  positions = checked_positions(b, choose(b, inside, positions, like(b, positions, 0)),
                                size_of(codes, axis));
  scales = broadcast_to(b, spread_blocks(b, scales, along, size_of(codes, along), block),
                        shape_of(codes));
  if (zeros)
    zeros = broadcast_to(b, spread_blocks(b, zeros, along, size_of(codes, along), block),
                         shape_of(codes));
  Value *y = dequantize(b, take(b, codes, axis, positions), take(b, scales, axis, positions),
                        zeros ? take(b, zeros, axis, positions) : NULL);
  if (has_failed(node)) return y;
  y = where(b, align_at(b, inside, axis, rank_of(y)), y, like(b, y, 0));
  return cast(b, y, element_of(scales));
}

const Operator microsoft_blocks_operators[] = {
    OPERATOR("GatherBlockQuantized", 3, 4, import_gather_blocks, .domain = MICROSOFT),
    OPERATOR("MatMulBnb4", 3, 3, import_matmul_bnb4, .domain = MICROSOFT),
    OPERATOR("MatMulNBits", 3, 6, import_matmul_bits, .domain = MICROSOFT),
    {0},
};
