// exp, log, tanh, erf, sin and cos on f32, in as few vector instructions as an error of a few units
// in the last place allows. Networks spend real time in these.
#include <float.h>
#include <math.h>

#include "passes/legalize/math/coefficients.h"
#include "passes/legalize/math/functions.h"

enum { MANTISSA_BITS = 23, EXPONENT_BIAS = 127 };

/// exp(scale * x) as 2^n exp(r), with scale * x = n log(2) + r and n at most 127. It is exactly 0
/// at and below -88, where n is -127 and the bits of 2^n are all zero.
static Value *scaled_exp(Builder *b, Value *x, double scale, bool split_step) {
  x = at_least(b, x, -88 / scale);
  Whole n = nearest_whole(b, x, scale / M_LN2, EXPONENT_BIAS);
  // The head of a split step is short, so that n times it is exact even with no fused multiply.
  double step = M_LN2 / scale, head = split_step ? ldexp(rint(ldexp(step, 14)), -14) : step;
  Value *r = add_multiple(b, x, n.real, -head);
  if (split_step) r = add_multiple(b, r, n.real, head - step);
  Value *power = bitcast(b, binary_int(b, OP_SHL, n.bits, MANTISSA_BITS), F32);
  return binary(b, OP_MUL, polynomial(b, COEFFICIENTS(exp_p), r, scale), power);
}

/// The root of any result is a normal number, and squaring it overflows and underflows as it
/// should.
Value *short_exp(Builder *b, Value *x) {
  Value *root = scaled_exp(b, at_most(b, x, 89), 0.5, true);
  return binary(b, OP_MUL, root, root);
}

Value *short_nonpositive_exp(Builder *b, Value *x) { return scaled_exp(b, x, 1, false); }

/// n log(2) + log(m), with x = 2^n m and m between the roots of 1/2 and 2.
Value *short_log(Builder *b, Value *x) {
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

/// ±sin(x - nπ), where n is whole for the sine and half-way for the cosine. The difference is taken
/// in f64, with a head of π so short that n times it is exact.
Value *short_wave(Builder *b, OpKind kind, Value *x) {
  double phase = kind == OP_COS ? 0.5 : 0;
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

// tanh and erf are x times a function of x^2. Only the square is limited, so further out the
// product goes on growing, and clamping it gives exactly 1.

Value *short_tanh(Builder *b, Value *x) {
  Value *square = at_most(b, binary(b, OP_MUL, x, x), TANH_LIMIT);
  Value *above = binary(b, OP_MUL, x, polynomial(b, COEFFICIENTS(tanh_p), square, 1));
  Value *below = polynomial(b, COEFFICIENTS(tanh_q), square, 1);
  return within_one(b, binary(b, OP_DIV, above, below));
}

/// Centring the square keeps the terms of so long a polynomial from cancelling.
Value *short_erf(Builder *b, Value *x) {
  Value *centred = multiply_add(b, x, x, constant_real(b, x->type, -ERF_LIMIT / 2));
  Value *ratio = polynomial(b, COEFFICIENTS(erf_p), at_most(b, centred, ERF_LIMIT / 2), 1);
  return within_one(b, binary(b, OP_MUL, x, ratio));
}
