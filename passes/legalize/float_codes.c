// Code that converts between f32 or f64 and the bits of the storage floats. It computes what
// ir/float_format.c does, from the same description of each format.
#include <math.h>

#include "ir/float_format.h"
#include "passes/legalize/scalar_code.h"

enum { F32_INFINITY = 0x7f800000, F32_NAN = 0x7fc00000, F32_HALF_OF_LEAST_NORMAL = 0x400000 };

Element unsigned_like(Element element) {
  switch (element_bytes(element)) {
  case 1: return U8;
  case 2: return U16;
  case 4: return U32;
  default: return U64;
  }
}

static Value *bits_of(Builder *b, Value *x) { return bitcast(b, x, unsigned_like(element_of(x))); }

static Value *exceeds(Builder *b, Value *x, uint64_t limit) {
  return binary(b, OP_LT, constant_int(b, x->type, (int64_t)limit), x);
}

/// What to add to the bits of `wide` that hold a narrow code's fields, to correct the exponent.
static int64_t bias_difference(const ElementInfo *wide, const ElementInfo *narrow) {
  return (int64_t)(wide->exponent_bias - narrow->exponent_bias) << wide->mantissa_bits;
}

/// The bits of an f32, from a code without its sign.
static Value *decode_magnitude(Builder *b, Value *magnitude, const ElementInfo *format) {
  const ElementInfo *wide = element_info(F32);
  Value *fields = binary_int(b, OP_SHL, magnitude, wide->mantissa_bits - format->mantissa_bits);
  Value *bits;
  if (format->style == FLOAT_EXPONENT) {
    bits = binary_int(b, OP_MAX, fields, F32_HALF_OF_LEAST_NORMAL);
  } else {
    // A denormal code that is read as a normal one gains a leading bit and loses half its weight.
    // Undoing that makes just those codes smaller, and needs no slow denormal arithmetic.
    Value *normal = bitcast(b, binary_int(b, OP_ADD, fields, bias_difference(wide, format)), F32);
    Value *two = constant_real(b, normal->type, 2);
    Value *leading = constant_real(b, normal->type, -ldexp(1, float_least_exponent(format)));
    bits = bits_of(b, unguarded(b, OP_MIN, multiply_add(b, normal, two, leading), normal));
  }
  if (format->style == FLOAT_FNUZ || format->style == FLOAT_FINITE) return bits;
  Value *special = exceeds(b, magnitude, float_largest_code(format));
  if (format->style != FLOAT_IEEE) return int_where(b, special, F32_NAN, bits);
  return choose(b, special, binary_int(b, OP_OR, bits, F32_INFINITY), bits);
}

Value *decode_float(Builder *b, Value *code, Element element) {
  const ElementInfo *format = element_info(element);
  int64_t sign_bit = (int64_t)float_sign_bit(format), spare_bits = 32 - format->bits;
  code = cast(b, code, U32);
  if (element == BF16) return bitcast(b, binary_int(b, OP_SHL, code, spare_bits), F32);
  if (!sign_bit) return bitcast(b, decode_magnitude(b, code, format), F32);

  Value *bits = decode_magnitude(b, binary_int(b, OP_AND, code, sign_bit - 1), format);
  Value *sign = binary_int(b, OP_SHL, binary_int(b, OP_AND, code, sign_bit), spare_bits);
  bits = binary(b, OP_OR, bits, sign);
  if (format->style == FLOAT_FNUZ)
    bits = int_where(b, binary_int(b, OP_EQ, code, sign_bit), F32_NAN, bits);
  return bitcast(b, bits, F32);
}

/// The nearest code to a magnitude in or above the format's normal range, were there no largest.
static Value *round_normal(Builder *b, Value *magnitude, const ElementInfo *format) {
  const ElementInfo *wide = element_info(element_of(magnitude));
  int dropped = wide->mantissa_bits - format->mantissa_bits;
  int64_t half = INT64_C(1) << (dropped - 1);
  Value *bits = bits_of(b, magnitude);
  // A tie goes up from an odd significand, and one with no stored bits is always odd.
  if (format->mantissa_bits) {
    bits = binary(b, OP_ADD, bits, binary_int(b, OP_AND, binary_int(b, OP_SHR, bits, dropped), 1));
    half--;
  }
  bits = binary_int(b, OP_ADD, bits, half - bias_difference(wide, format));
  return binary_int(b, OP_SHR, bits, dropped);
}

static Value *encode_magnitude(Builder *b, Value *magnitude, const ElementInfo *format) {
  const ElementInfo *wide = element_info(element_of(magnitude));
  double least = ldexp(1, float_least_exponent(format));
  Value *code = round_normal(b, magnitude, format);
  if (format->style == FLOAT_EXPONENT)
    return int_where(b, binary_real(b, OP_LT, magnitude, 1.5 * least), 0, code);
  if (format->exponent_bias == wide->exponent_bias) return code;
  // The last place of this number is the format's smallest step, so adding it does the rounding.
  Scalar rounder = {.real = ldexp(least, wide->mantissa_bits - format->mantissa_bits)};
  Value *sum = bits_of(b, binary_real(b, OP_ADD, magnitude, rounder.real));
  Value *steps = binary_int(b, OP_SUB, sum, (int64_t)scalar_bits(element_of(magnitude), rounder));
  return choose(b, binary_real(b, OP_LT, magnitude, least), steps, code);
}

/// An f32 or f64 that rounds to a narrow format as x itself would. The low bits of a large integer
/// are replaced by one that says whether any was set.
static Value *without_rounding(Builder *b, Value *x) {
  Element element = element_of(x);
  if (is_float(element)) return x;
  if (element_bytes(element) < 8) return cast(b, x, element_bytes(element) < 4 ? F32 : F64);
  Value *nearest = cast(b, x, F64);
  Value *carried = binary_int(b, OP_ADD, binary_int(b, OP_AND, x, 0x7ff), 0x7ff);
  Value *sticky = cast(b, binary_int(b, OP_AND, binary(b, OP_OR, x, carried), ~0x7ff), F64);
  return choose(b, binary_real(b, OP_LT, unary(b, OP_ABS, nearest), 0x1p53), nearest, sticky);
}

Value *encode_float(Builder *b, Value *x, Element element) {
  const ElementInfo *format = element_info(element);
  int64_t nan = (int64_t)float_nan_code(format), sign_bit = (int64_t)float_sign_bit(format);
  x = without_rounding(b, x);
  Value *code = encode_magnitude(b, unary(b, OP_ABS, x), format);
  code = binary_int(b, OP_MIN, code, (int64_t)float_overflow_code(format));
  code = int_where(b, binary(b, OP_NE, x, x), nan, code);
  if (sign_bit) {
    int spare_bits = element_info(element_of(x))->bits - format->bits;
    Value *sign = binary_int(b, OP_AND, binary_int(b, OP_SHR, bits_of(b, x), spare_bits), sign_bit);
    if (format->style == FLOAT_FNUZ) sign = int_where(b, binary_int(b, OP_EQ, code, 0), 0, sign);
    code = binary(b, OP_OR, code, sign);
  } else {
    code = int_where(b, binary_real(b, OP_LT, x, 0), nan, code);
  }
  return cast(b, code, unsigned_like(element));
}
