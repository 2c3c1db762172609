#include "passes/analysis/rounding.h"

#include <float.h>
#include <math.h>

/// Adding this rounds a small f32 to an integer, which then stands in the low bits.
static const double MAGIC = 0x1.8p23;
enum { MAGIC_BITS = 0x4b400000 };

Value *square_of(Builder *b, Value *x) {
  Value *wide = cast(b, x, F64);
  return binary(b, OP_MUL, wide, wide);
}

Value *usable_unit(Builder *b, Value *unit) { return binary_real(b, OP_MAX, unit, FLT_MIN); }

/// Rounding adds at most √depth / 2 to a length.
static Value *unit_for_length(Builder *b, Value *squares, int64_t depth, double length) {
  Value *unit =
      binary_real(b, OP_MUL, unary(b, OP_SQRT, squares), 1 / (length - sqrt((double)depth)));
  return usable_unit(b, cast(b, unit, F32));
}

Value *unit_of_row(Builder *b, Value *squares, int64_t depth) {
  return unit_for_length(b, squares, depth, INT16_MAX);
}

Value *unit_of_column(Builder *b, Value *squares, Value *largest, int64_t depth) {
  return binary(b, OP_MAX, unit_for_length(b, squares, depth, UINT16_MAX),
                binary_real(b, OP_DIV, largest, INT16_MAX));
}

Value *scale_of_unit(Builder *b, Value *unit) {
  return usable_unit(b, real_binary(b, OP_DIV, 1, unit));
}

Value *round_to_codes(Builder *b, Value *x, Value *scale, Value *zero, Element to, Interval range) {
  Value *offset = zero ? binary_real(b, OP_ADD, zero, MAGIC) : constant_real(b, x->type, MAGIC);
  Value *bits = bitcast(b, multiply_add(b, x, scale, offset), I32);
  if (range.low < range.high)
    bits = binary_int(b, OP_MIN, binary_int(b, OP_MAX, bits, MAGIC_BITS + range.low),
                      MAGIC_BITS + range.high);
  return cast(b, bits, to);
}
