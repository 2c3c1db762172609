// exp, and the functions that are made of it.
#include <math.h>

#include "passes/legalize/math/coefficients.h"
#include "passes/legalize/math/functions.h"

/// exp(x) = 2^n (1 + excess), where the excess is small.
typedef struct Exponential {
  Value *n, *excess;
} Exponential;

static int bias_of(const Value *x) { return element_info(element_of(x))->exponent_bias; }

static Exponential split_exp(Builder *b, Value *x, Value *tail) {
  bool is_wide = element_of(x) == F64;
  double head = is_wide ? LN2_HEAD : 0x1.62e4p-1;
  Value *n = nearest_whole(b, x, M_LOG2E, 0).real;
  Value *r = add_multiple(b, add_multiple(b, x, n, -head), n, head - LN2_HEAD - LN2_TAIL);
  if (tail) r = binary(b, OP_ADD, r, tail);
  return (Exponential){n, series(b, FIT(expm1, x), r, r)};
}

/// 2^n, for a whole number whose bits have the bias of exponents added.
static Value *power_of_two(Builder *b, Whole n) {
  return bitcast(b, binary_int(b, OP_SHL, n.bits, mantissa_bits(n.real)), element_of(n.real));
}

// 2^n comes as two factors, so that the result overflows and underflows as it should.
Value *exp_of_sum(Builder *b, Value *x, Value *tail) {
  Exponential e = split_exp(b, at_least(b, at_most(b, x, 711), -747), tail);
  Whole half = nearest_whole(b, e.n, 0.5, bias_of(x));
  Value *first = power_of_two(b, half);
  Value *y = multiply_add(b, e.excess, first, first);
  Whole rest = nearest_whole(b, binary(b, OP_SUB, e.n, half.real), 1, bias_of(x));
  return binary(b, OP_MUL, y, power_of_two(b, rest));
}

Value *approximate_exp(Builder *b, Value *x) {
  return element_of(x) == F32 ? short_exp(b, x) : exp_of_sum(b, x, NULL);
}

/// (exp(|x|) - 1) / 4. It stays finite, and twice it overflows where sinh and cosh do.
static Value *quarter_expm1(Builder *b, Value *x) {
  double limit = (bias_of(x) + 2.25) * M_LN2;
  Exponential e = split_exp(b, at_most(b, unary(b, OP_ABS, x), limit), NULL);
  Value *scale = power_of_two(b, nearest_whole(b, e.n, 1, bias_of(x) - 2));
  return multiply_add(b, e.excess, scale, binary_real(b, OP_SUB, scale, 0.25));
}

/// For an odd function with a slope of 1, from its magnitude. A quarter of a tiny x would round.
static Value *odd_result(Builder *b, Value *x, Value *magnitude) {
  Value *is_tiny = binary_real(b, OP_LT, unary(b, OP_ABS, x), 0x1p-60);
  return choose(b, is_tiny, x, flip_sign(b, magnitude, bits_of(b, x)));
}

Value *approximate_sinh(Builder *b, Value *x) {
  Value *q = quarter_expm1(b, x);
  Value *ratio = binary(b, OP_DIV, q, binary_real(b, OP_ADD, q, 0.25));
  return odd_result(b, x, add_multiple(b, binary(b, OP_ADD, q, q), ratio, 0.5));
}

Value *approximate_cosh(Builder *b, Value *x) {
  Value *quarter = binary_real(b, OP_ADD, quarter_expm1(b, x), 0.25);
  return add_multiple(b, real_binary(b, OP_DIV, 0.125, quarter), quarter, 2);
}

Value *approximate_tanh(Builder *b, Value *x) {
  if (element_of(x) == F32) return short_tanh(b, x);
  Value *q = quarter_expm1(b, binary(b, OP_ADD, x, x));
  return odd_result(b, x, binary(b, OP_DIV, q, binary_real(b, OP_ADD, q, 0.5)));
}

Value *approximate_erf(Builder *b, Value *x) {
  if (element_of(x) == F32) return short_erf(b, x);
  Value *a = at_most(b, unary(b, OP_ABS, x), 6), *square = binary(b, OP_MUL, a, a);
  Value *near = multiply_add(b, a, polynomial(b, COEFFICIENTS(erf_f64), square, 1), a);
  Value *t = binary_real(b, OP_SUB, a, 3);
  t = binary(b, OP_DIV, t, binary_real(b, OP_ADD, a, 3));
  Value *bell = exp_of_sum(b, unary(b, OP_NEG, square), NULL);
  Value *rest = binary(b, OP_MUL, bell, polynomial(b, COEFFICIENTS(erfc_f64), t, 1));
  Value *far = real_binary(b, OP_SUB, 1, rest);
  Value *magnitude = choose(b, binary_real(b, OP_LT, a, 1), near, far);
  return flip_sign(b, magnitude, bits_of(b, x));
}
