// Polynomials, and the tricks with a float's bits that several functions need.
#include <math.h>

#include "dialect/core.h"
#include "passes/legalize/math/functions.h"

Value *polynomial(Builder *b, Coefficients p, Value *x, double scale) {
  Value *sum = NULL;
  for (int k = p.count - 1; k >= 0; k--) {
    Value *coefficient = constant_real(b, x->type, p.items[k] * pow(scale, k));
    sum = sum ? multiply_add(b, sum, x, coefficient) : coefficient;
  }
  return sum;
}

Value *series(Builder *b, Coefficients p, Value *x, Value *z) {
  Value *product = binary(b, OP_MUL, x, z);
  return multiply_add(b, product, polynomial(b, p, z, 1), x);
}

Value *add_multiple(Builder *b, Value *addend, Value *x, double factor) {
  return multiply_add(b, x, constant_real(b, x->type, factor), addend);
}

Value *within_one(Builder *b, Value *x) { return at_most(b, at_least(b, x, -1), 1); }

Value *bits_of(Builder *b, Value *x) { return bitcast(b, x, unsigned_like(element_of(x))); }

Value *flip_sign(Builder *b, Value *x, Value *bits) {
  Value *sign = binary_int(b, OP_AND, bits, element_of(x) == F32 ? INT32_MIN : INT64_MIN);
  return bitcast(b, binary(b, OP_XOR, bits_of(b, x), sign), element_of(x));
}

Value *head_of(Builder *b, Value *x) {
  return bitcast(b, binary_int(b, OP_AND, bits_of(b, x), -(INT64_C(1) << 27)), F64);
}

// Adding a number whose last place is 1 rounds, and leaves the result in the low bits.
Whole nearest_whole(Builder *b, Value *x, double factor, int offset) {
  Value *rounder = constant_real(b, x->type, ldexp(1.5, mantissa_bits(x)) + offset);
  Value *biased = add_multiple(b, rounder, x, factor);
  Value *real = binary(b, OP_SUB, biased, rounder);
  return (Whole){real, bits_of(b, biased)};
}

// The other lanes keep their own results, so that none depends on its neighbours.
Value *library_where(Builder *b, Value *is_hard, OpKind kind, Values operands, Value *usual) {
  Value *any = is_hard;
  if (usual->type->kind == TYPE_VECTOR) {
    any = emit_value(b, OP_FOLD, VALUES(is_hard), NO_DIMS, scalar_type(b->ctx, BOOL));
    set_combiner(any->op, OP_OR);
  }
  Op *branch = begin_if(b, any);
  Value *exact = emit_value(b, kind, operands, NO_DIMS, usual->type);
  set_flag(exact->op, "by_library");
  Value *mixed = choose(b, is_hard, exact, usual);
  begin_else(b, branch, VALUES(mixed));
  return end_if(b, branch, VALUES(usual)).items[0];
}
