// exp, log, tanh, erf, sin and cos on f32, in as few vector instructions as an error of a few units
// in the last place allows. docs/numerics.md has the errors.
#include <float.h>
#include <math.h>

#include "dialect/core.h"
#include "passes/legalize/coefficients.h"
#include "passes/legalize/scalar_code.h"

enum { MANTISSA_BITS = 23, EXPONENT_BIAS = 127 };

typedef VEC(const double) Coefficients;
#define COEFFICIENTS(array) ((Coefficients){array, COUNT_OF(array), 0})

/// The polynomial at `scale` * x. The scale is a power of two, which the coefficients absorb.
static Value *polynomial(Builder *b, Coefficients p, Value *x, double scale) {
  Value *sum = NULL;
  for (int k = p.count - 1; k >= 0; k--) {
    Value *coefficient = constant_real(b, x->type, p.items[k] * pow(scale, k));
    sum = sum ? multiply_add(b, sum, x, coefficient) : coefficient;
  }
  return sum;
}

static Value *add_multiple(Builder *b, Value *addend, Value *x, double factor) {
  return multiply_add(b, x, constant_real(b, x->type, factor), addend);
}

static Value *within_one(Builder *b, Value *x) { return at_most(b, at_least(b, x, -1), 1); }

/// exp(scale * x) as 2^n exp(r), with scale * x = n log(2) + r and n at most 127. It is exactly 0
/// at and below -88, where n is -127 and the bits of 2^n are all zero.
static Value *scaled_exp(Builder *b, Value *x, double scale, bool split_step) {
  x = at_least(b, x, -88 / scale);
  // Adding this rounds to a whole number, and leaves its biased exponent in the low bits.
  Value *rounder = constant_real(b, x->type, 0x1.8p23 + EXPONENT_BIAS);
  Value *biased = add_multiple(b, rounder, x, scale / M_LN2);
  Value *n = binary(b, OP_SUB, biased, rounder);
  // The head of a split step is short, so that n times it is exact even with no fused multiply.
  double step = M_LN2 / scale, head = split_step ? ldexp(rint(ldexp(step, 14)), -14) : step;
  Value *r = add_multiple(b, x, n, -head);
  if (split_step) r = add_multiple(b, r, n, head - step);
  Value *power = bitcast(b, binary_int(b, OP_SHL, bitcast(b, biased, U32), MANTISSA_BITS), F32);
  return binary(b, OP_MUL, polynomial(b, COEFFICIENTS(exp_p), r, scale), power);
}

/// The root of any result is a normal number, and squaring it overflows and underflows as it
/// should.
Value *approximate_exp(Builder *b, Value *x) {
  Value *root = scaled_exp(b, at_most(b, x, 89), 0.5, true);
  return binary(b, OP_MUL, root, root);
}

Value *approximate_nonpositive_exp(Builder *b, Value *x) { return scaled_exp(b, x, 1, false); }

/// n log(2) + log(m), with x = 2^n m and m between the roots of 1/2 and 2.
static Value *log_of_positive(Builder *b, Value *x) {
  Value *denormal = binary_real(b, OP_LT, x, FLT_MIN);
  Value *normal = choose(b, denormal, binary_real(b, OP_MUL, x, 1 << MANTISSA_BITS), x);
  Value *bits = bitcast(b, normal, I32);
  int64_t least_m = (int64_t)scalar_bits(F32, scalar_of_real(F32, M_SQRT1_2));
  Value *n = binary_int(b, OP_SHR, binary_int(b, OP_SUB, bits, least_m), MANTISSA_BITS);
  Value *m = bitcast(b, binary(b, OP_SUB, bits, binary_int(b, OP_SHL, n, MANTISSA_BITS)), F32);
  n = choose(b, denormal, binary_int(b, OP_SUB, n, MANTISSA_BITS), n);
  Value *f = binary_real(b, OP_SUB, m, 1);
  Value *log_m = binary(b, OP_MUL, f, polynomial(b, COEFFICIENTS(log_p), f, 1));
  return add_multiple(b, log_m, cast(b, n, F32), M_LN2);
}

Value *approximate_log(Builder *b, Value *x) {
  Value *y = log_of_positive(b, x);
  y = choose(b, binary_real(b, OP_LT, x, INFINITY), y, x);
  y = real_where(b, binary_real(b, OP_EQ, x, 0), -INFINITY, y);
  return real_where(b, binary_real(b, OP_LT, x, 0), NAN, y);
}

/// ±sin(x - nπ), where n is whole for the sine and half-way for the cosine. The difference is taken
/// in f64, with a head of π so short that n times it is exact.
static Value *reduced_wave(Builder *b, Value *x, double phase) {
  const double head = 0x1.921fb54p1, tail = 0x1.10b4611a62633p-29;
  Value *wide = cast(b, x, F64), *rounder = constant_real(b, wide->type, 0x1.8p52);
  Value *turns = add_multiple(b, constant_real(b, wide->type, phase), wide, M_1_PI);
  Value *biased = binary(b, OP_ADD, turns, rounder);
  Value *n = binary_real(b, OP_SUB, binary(b, OP_SUB, biased, rounder), phase);
  Value *r = cast(b, add_multiple(b, add_multiple(b, wide, n, -head), n, -tail), F32);
  Value *y = binary(b, OP_MUL, r, polynomial(b, COEFFICIENTS(sin_p), binary(b, OP_MUL, r, r), 1));
  Value *sign = binary_int(b, OP_SHL, cast(b, bitcast(b, biased, U64), U32), 31);
  return bitcast(b, binary(b, OP_XOR, bitcast(b, within_one(b, y), U32), sign), F32);
}

Value *approximate_wave(Builder *b, OpKind kind, Value *x) {
  Value *is_huge = real_binary(b, OP_LT, 0x1p24, unary(b, OP_ABS, x));
  if (x->type->lanes > 1) {
    is_huge = emit_value(b, OP_FOLD, VALUES(is_huge), NO_DIMS, scalar_type(b->ctx, BOOL));
    set_combiner(is_huge->op, OP_OR);
  }
  Op *branch = begin_if(b, is_huge);
  Value *exact = emit_value(b, kind, VALUES(x), NO_DIMS, x->type);
  begin_else(b, branch, VALUES(exact));
  return end_if(b, branch, VALUES(reduced_wave(b, x, kind == OP_COS ? 0.5 : 0))).items[0];
}

// tanh and erf are x times a function of x^2. Only the square is limited, so further out the
// product goes on growing, and clamping it gives exactly 1.

Value *approximate_tanh(Builder *b, Value *x) {
  Value *square = at_most(b, binary(b, OP_MUL, x, x), TANH_LIMIT);
  Value *above = binary(b, OP_MUL, x, polynomial(b, COEFFICIENTS(tanh_p), square, 1));
  Value *below = polynomial(b, COEFFICIENTS(tanh_q), square, 1);
  return within_one(b, binary(b, OP_DIV, above, below));
}

/// Centring the square keeps the terms of so long a polynomial from cancelling.
Value *approximate_erf(Builder *b, Value *x) {
  Value *centred = multiply_add(b, x, x, constant_real(b, x->type, -ERF_LIMIT / 2));
  Value *ratio = polynomial(b, COEFFICIENTS(erf_p), at_most(b, centred, ERF_LIMIT / 2), 1);
  return within_one(b, binary(b, OP_MUL, x, ratio));
}
