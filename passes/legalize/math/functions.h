// The elementary functions on f32 and f64, as arithmetic that works on whole vectors.
// docs/numerics.md has their errors.
#pragma once

#include "passes/legalize/scalar_code.h"

// --- pieces.c: what the functions are built from

/// Coefficients start with the constant one.
typedef VEC(const double) Coefficients;
#define COEFFICIENTS(array) ((Coefficients){array, COUNT_OF(array), 0})
/// Those of the fit that suits the type of x.
#define FIT(name, x) (element_of(x) == F32 ? COEFFICIENTS(name##_f32) : COEFFICIENTS(name##_f64))

/// The polynomial at `scale` * x. The scale is a power of two, which the coefficients absorb.
Value *polynomial(Builder *b, Coefficients p, Value *x, double scale);
/// x + x * z * p(z)
Value *series(Builder *b, Coefficients p, Value *x, Value *z);
Value *add_multiple(Builder *b, Value *addend, Value *x, double factor);
Value *within_one(Builder *b, Value *x);

static inline int mantissa_bits(const Value *x) {
  return element_info(element_of(x))->mantissa_bits;
}
/// As an unsigned integer.
Value *bits_of(Builder *b, Value *x);
/// x, negated where the highest bit of `bits` is set.
Value *flip_sign(Builder *b, Value *x, Value *bits);
/// With only the first 26 bits of an f64, so that the product of two is exact.
Value *head_of(Builder *b, Value *x);

/// A whole number, as a float and as the low bits of an integer.
typedef struct Whole {
  Value *real, *bits;
} Whole;
/// The one nearest to x * factor. Its `bits` have `offset` added.
Whole nearest_whole(Builder *b, Value *x, double factor, int offset);

/// `usual`, except in the lanes where `is_hard`, for which the maths library is called.
Value *library_where(Builder *b, Value *is_hard, OpKind kind, Values operands, Value *usual);

// --- short_forms.c: on f32 alone

Value *short_exp(Builder *b, Value *x);
/// For x <= 0 or NaN. A result that would be denormal may be 0.
Value *short_nonpositive_exp(Builder *b, Value *x);
/// For x > 0.
Value *short_log(Builder *b, Value *x);
Value *short_tanh(Builder *b, Value *x);
Value *short_erf(Builder *b, Value *x);
/// For OP_SIN or OP_COS, up to 2^24.
Value *short_wave(Builder *b, OpKind kind, Value *x);

// --- exponentials.c

/// exp(x + tail) on f64. The tail is small, or NULL.
Value *exp_of_sum(Builder *b, Value *x, Value *tail);
Value *approximate_exp(Builder *b, Value *x);
Value *approximate_sinh(Builder *b, Value *x);
Value *approximate_cosh(Builder *b, Value *x);
Value *approximate_tanh(Builder *b, Value *x);
Value *approximate_erf(Builder *b, Value *x);

// --- logarithms.c

Value *approximate_log(Builder *b, Value *x);
Value *approximate_asinh(Builder *b, Value *x);
Value *approximate_acosh(Builder *b, Value *x);
Value *approximate_atanh(Builder *b, Value *x);
Value *approximate_pow(Builder *b, Value *x, Value *y);

// --- trigonometry.c

Value *approximate_sin(Builder *b, Value *x);
Value *approximate_cos(Builder *b, Value *x);
Value *approximate_tan(Builder *b, Value *x);
Value *approximate_asin(Builder *b, Value *x);
Value *approximate_acos(Builder *b, Value *x);
Value *approximate_atan(Builder *b, Value *x);

// --- remainder.c

Value *exact_remainder(Builder *b, Value *x, Value *y);
