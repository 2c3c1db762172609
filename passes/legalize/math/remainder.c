// The remainder of floats, which is exact.
#include "passes/legalize/math/functions.h"

/// A quotient below this has exact products with both halves of an f64.
static const double LARGEST_QUOTIENT = 0x1p24;

Value *exact_remainder(Builder *b, Value *x, Value *y) {
  Value *dividend = cast(b, unary(b, OP_ABS, x), F64);
  Value *divisor = cast(b, unary(b, OP_ABS, y), F64);
  Value *quotient = unary(b, OP_FLOOR, binary(b, OP_DIV, dividend, divisor));
  Value *negated = unary(b, OP_NEG, quotient);
  Value *head = element_of(x) == F64 ? head_of(b, divisor) : divisor;
  Value *rest = multiply_add(b, negated, head, dividend);
  if (head != divisor) rest = multiply_add(b, negated, binary(b, OP_SUB, divisor, head), rest);

  // An infinity or a NaN anywhere fails one of these.
  Value *is_small = binary_real(b, OP_LT, quotient, LARGEST_QUOTIENT);
  Value *is_easy = binary(b, OP_AND, is_small, binary(b, OP_LT, unary(b, OP_ABS, rest), divisor));
  Value *was_rounded_up = binary_real(b, OP_LT, rest, 0);
  rest = cast(b, choose(b, was_rounded_up, binary(b, OP_ADD, rest, divisor), rest), element_of(x));
  rest = flip_sign(b, rest, bits_of(b, x));
  return library_where(b, unary(b, OP_NOT, is_easy), OP_REM, VALUES(x, y), rest);
}
