// log, and the functions that are made of it.
#include <float.h>
#include <math.h>

#include "passes/legalize/math/coefficients.h"
#include "passes/legalize/math/functions.h"

/// A positive f64 is 2^n m, with m between the roots of 1/2 and 2. With f = m - 1 and
/// s = f / (m + 1), log(m) = 2s + s * rest.
typedef struct Logarithm {
  Value *n, *m, *f, *s, *rest;
} Logarithm;

static Logarithm split_log(Builder *b, Value *x) {
  enum { BITS = 52, BIAS = 1023 };
  Value *denormal = binary_real(b, OP_LT, x, DBL_MIN);
  Value *bits = bits_of(b, choose(b, denormal, binary_real(b, OP_MUL, x, 0x1p52), x));
  int64_t least_m = (int64_t)scalar_bits(F64, scalar_of_real(F64, M_SQRT1_2));
  bits = binary_int(b, OP_ADD, bits, ((int64_t)BIAS << BITS) - least_m);
  Value *fraction = binary_int(b, OP_AND, bits, (INT64_C(1) << BITS) - 1);
  Logarithm l = {.m = bitcast(b, binary_int(b, OP_ADD, fraction, least_m), F64)};
  // Few processors convert vectors of 64-bit integers, so the exponent becomes the low bits of
  // 2^52.
  Value *exponent = binary_int(b, OP_SHR, bits, BITS);
  l.n = bitcast(b, binary_int(b, OP_OR, exponent, (int64_t)(BIAS + BITS) << BITS), F64);
  l.n = binary_real(b, OP_SUB, l.n, 0x1p52 + BIAS);
  l.n = choose(b, denormal, binary_real(b, OP_SUB, l.n, BITS), l.n);
  l.f = binary_real(b, OP_SUB, l.m, 1);
  l.s = binary(b, OP_DIV, l.f, binary_real(b, OP_ADD, l.m, 1));
  Value *square = binary(b, OP_MUL, l.s, l.s);
  l.rest = binary(b, OP_MUL, square, polynomial(b, COEFFICIENTS(log_f64), square, 1));
  return l;
}

/// 2s is f - sf, which keeps the rounding of s out of the leading term.
static Value *wide_log(Builder *b, Value *x) {
  Logarithm l = split_log(b, x);
  Value *log_m = multiply_add(b, l.s, binary(b, OP_SUB, l.rest, l.f), l.f);
  return add_multiple(b, add_multiple(b, log_m, l.n, LN2_TAIL), l.n, LN2_HEAD);
}

/// `y` where x is positive and finite, and else what the logarithm of x is.
static Value *with_edges(Builder *b, Value *x, Value *y) {
  y = choose(b, binary_real(b, OP_LT, x, INFINITY), y, x);
  y = real_where(b, binary_real(b, OP_EQ, x, 0), -INFINITY, y);
  return real_where(b, binary_real(b, OP_LT, x, 0), NAN, y);
}

static Value *log_of_positive(Builder *b, Value *x) {
  return element_of(x) == F32 ? short_log(b, x) : wide_log(b, x);
}

Value *approximate_log(Builder *b, Value *x) { return with_edges(b, x, log_of_positive(b, x)); }

/// log(1 + x), with what the sum has lost put back.
static Value *log1p_of(Builder *b, Value *x) {
  Value *sum = binary_real(b, OP_ADD, x, 1);
  Value *lost = binary(b, OP_DIV, binary(b, OP_SUB, x, binary_real(b, OP_SUB, sum, 1)), sum);
  return with_edges(b, sum, binary(b, OP_ADD, log_of_positive(b, sum), lost));
}

/// log(1 + y), where y is about 2x. It overflows for a huge x, and then log(x) + log(2) will do.
static Value *log1p_of_double(Builder *b, Value *x, Value *y) {
  Value *is_huge = real_binary(b, OP_LT, ldexp(1, mantissa_bits(x)), x);
  Value *logarithm = log1p_of(b, choose(b, is_huge, x, y));
  return choose(b, is_huge, binary_real(b, OP_ADD, logarithm, M_LN2), logarithm);
}

Value *approximate_asinh(Builder *b, Value *x) {
  Value *a = unary(b, OP_ABS, x), *square = binary(b, OP_MUL, a, a);
  Value *root = unary(b, OP_SQRT, binary_real(b, OP_ADD, square, 1));
  Value *y = binary(b, OP_ADD, a, binary(b, OP_DIV, square, binary_real(b, OP_ADD, root, 1)));
  y = log1p_of_double(b, a, y);
  return flip_sign(b, y, bits_of(b, x));
}

Value *approximate_acosh(Builder *b, Value *x) {
  Value *t = binary_real(b, OP_SUB, x, 1);
  Value *root = unary(b, OP_SQRT, multiply_add(b, t, t, binary(b, OP_ADD, t, t)));
  Value *y = log1p_of_double(b, x, binary(b, OP_ADD, t, root));
  return real_where(b, binary_real(b, OP_LT, x, 1), NAN, y);
}

Value *approximate_atanh(Builder *b, Value *x) {
  Value *a = unary(b, OP_ABS, x), *twice = binary(b, OP_ADD, a, a);
  Value *y = log1p_of(b, binary(b, OP_DIV, twice, real_binary(b, OP_SUB, 1, a)));
  y = binary_real(b, OP_MUL, y, 0.5);
  y = real_where(b, real_binary(b, OP_LT, 1, a), NAN, y);
  return flip_sign(b, y, bits_of(b, x));
}

// --- Powers

static Value *is_whole(Builder *b, Value *x) { return binary(b, OP_EQ, unary(b, OP_FLOOR, x), x); }

static Value *is_finite_and_positive(Builder *b, Value *x) {
  Value *is_positive = real_binary(b, OP_LT, 0, x);
  return binary(b, OP_AND, is_positive, binary_real(b, OP_LT, x, INFINITY));
}

/// In f64, whose spare bits make up for the error that y multiplies.
static Value *narrow_pow(Builder *b, Value *x, Value *y) {
  Value *a = unary(b, OP_ABS, x), *logarithm = approximate_log(b, cast(b, a, F64));
  Value *power = cast(b, exp_of_sum(b, binary(b, OP_MUL, logarithm, cast(b, y, F64)), NULL), F32);
  power = real_where(b, binary_real(b, OP_EQ, y, 0), 1, power);
  power = real_where(b, binary_real(b, OP_EQ, a, 1), 1, power);

  Value *is_broken = unary(b, OP_NOT, is_whole(b, y));
  Value *is_negative = is_finite_and_positive(b, unary(b, OP_NEG, x));
  power = real_where(b, binary(b, OP_AND, is_broken, is_negative), NAN, power);
  Value *is_even = is_whole(b, binary_real(b, OP_MUL, y, 0.5));
  Value *negated = flip_sign(b, power, bits_of(b, x));
  return choose(b, binary(b, OP_OR, is_broken, is_even), power, negated);
}

static Value *minus_product(Builder *b, Value *minuend, Value *x, Value *y) {
  return binary(b, OP_SUB, minuend, binary(b, OP_MUL, x, y));
}

/// For a positive x. The logarithm and the product are each a head and a tail.
static Value *power_in_pairs(Builder *b, Value *x, Value *y) {
  Logarithm l = split_log(b, x);
  Value *divisor = binary_real(b, OP_ADD, l.m, 1), *divisor_head = head_of(b, divisor);
  Value *divisor_tail = binary(b, OP_SUB, l.m, binary_real(b, OP_SUB, divisor_head, 1));
  Value *s_head = head_of(b, l.s), *left = minus_product(b, l.f, s_head, divisor_head);
  Value *s_tail = binary(b, OP_DIV, minus_product(b, left, s_head, divisor_tail), divisor);

  Value *small = add_multiple(b, binary(b, OP_MUL, l.s, l.rest), s_tail, 2);
  small = add_multiple(b, small, l.n, LN2_TAIL);
  Value *large = binary_real(b, OP_MUL, l.n, LN2_HEAD);
  Value *head = head_of(b, binary(b, OP_ADD, add_multiple(b, large, s_head, 2), small));
  Value *tail =
      binary(b, OP_ADD, add_multiple(b, binary(b, OP_SUB, large, head), s_head, 2), small);

  Value *y_head = head_of(b, y), *y_tail = binary(b, OP_SUB, y, y_head);
  tail = multiply_add(b, y_tail, head, binary(b, OP_MUL, y, tail));
  return exp_of_sum(b, binary(b, OP_MUL, y_head, head), tail);
}

/// A power that may be exact, as 9^0.5 is, comes from the library: a cast to an integer may follow.
static Value *wide_pow(Builder *b, Value *x, Value *y) {
  enum { LARGEST_EXPONENT = 64, SLACK = 4, LOW_BITS = (1 << 20) - 1 };
  Value *power = power_in_pairs(b, x, y), *is_easy = is_finite_and_positive(b, x);
  is_easy =
      binary(b, OP_AND, is_easy, binary_real(b, OP_LT, unary(b, OP_ABS, y), LARGEST_EXPONENT));
  Value *low = binary_int(b, OP_AND, binary_int(b, OP_ADD, bits_of(b, power), SLACK), LOW_BITS);
  Value *is_hard = binary_int(b, OP_LE, low, 2 * SLACK);
  is_hard = binary(b, OP_OR, is_hard, unary(b, OP_NOT, is_easy));
  Value *is_integral = is_whole(b, x);
  is_integral = binary(b, OP_AND, is_integral, is_whole(b, y));
  return library_where(b, binary(b, OP_OR, is_hard, is_integral), OP_POW, VALUES(x, y), power);
}

Value *approximate_pow(Builder *b, Value *x, Value *y) {
  return element_of(x) == F32 ? narrow_pow(b, x, y) : wide_pow(b, x, y);
}
