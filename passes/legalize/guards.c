// Guards around the ops that Cairn defines for all operands and machines only for some.
#include <math.h>

#include "passes/legalize/scalar_code.h"

Value *emit_unguarded(Builder *b, OpKind kind, Values operands, const Type *type) {
  Value *value = emit_value(b, kind, operands, NO_DIMS, type);
  set_flag(value->op, kind == OP_MIN || kind == OP_MAX ? "ignores_nan" : "in_range");
  return value;
}

Value *unguarded(Builder *b, OpKind kind, Value *x, Value *y) {
  return emit_unguarded(b, kind, VALUES(x, y), x->type);
}

Value *at_least(Builder *b, Value *x, double limit) {
  return unguarded(b, OP_MAX, constant_real(b, x->type, limit), x);
}

Value *at_most(Builder *b, Value *x, double limit) {
  return unguarded(b, OP_MIN, constant_real(b, x->type, limit), x);
}

Value *real_where(Builder *b, Value *condition, double chosen, Value *x) {
  return choose(b, condition, constant_real(b, x->type, chosen), x);
}

Value *int_where(Builder *b, Value *condition, int64_t chosen, Value *x) {
  return choose(b, condition, constant_int(b, x->type, chosen), x);
}

static bool is_known_number(const Value *x) {
  Scalar value;
  return known_uniform(x, &value) && !isnan(value.real);
}

/// The unguarded op passes on a NaN in its second operand, so only the first needs a guard.
Value *guarded_extreme(Builder *b, OpKind kind, Value *x, Value *y) {
  if (is_known_number(x)) return unguarded(b, kind, x, y);
  if (is_known_number(y)) return unguarded(b, kind, y, x);
  Value *extreme = unguarded(b, kind, x, y);
  return choose(b, binary(b, OP_NE, x, x), x, extreme);
}

/// Vectors have no integer division. A float that holds the dividend with bits to spare rounds no
/// quotient up to a whole.
static Value *divide_lanes(Builder *b, OpKind kind, Value *x, Value *y) {
  int bytes = element_bytes(element_of(x));
  if (x->type->kind != TYPE_VECTOR || bytes > 4) return unguarded(b, kind, x, y);
  Element real = bytes <= 2 ? F32 : F64;
  Value *dividend = cast(b, x, real);
  Value *ratio = binary(b, OP_DIV, dividend, cast(b, y, real));
  Value *quotient = emit_unguarded(b, OP_CAST, VALUES(ratio), x->type);
  return kind == OP_DIV ? quotient : binary(b, OP_SUB, x, binary(b, OP_MUL, quotient, y));
}

Value *guarded_division(Builder *b, OpKind kind, Value *x, Value *y) {
  Value *by_zero = binary_int(b, OP_EQ, y, 0), *traps = by_zero;
  if (is_signed(element_of(y))) traps = binary(b, OP_OR, by_zero, binary_int(b, OP_EQ, y, -1));
  Value *answer = divide_lanes(b, kind, x, int_where(b, traps, 1, y));
  if (kind == OP_REM) return choose(b, by_zero, x, answer);
  // Dividing by 0 or -1 gives what multiplying does.
  return choose(b, traps, binary(b, OP_MUL, x, y), answer);
}

Value *guarded_shift(Builder *b, OpKind kind, Value *x, Value *count) {
  int64_t most = element_info(element_of(x))->bits - 1;
  Value *too_far = binary_int(b, OP_NE, binary_int(b, OP_AND, count, ~most), 0);
  Value *shifted = unguarded(b, kind, x, int_where(b, too_far, most, count));
  return kind == OP_SHR && is_signed(element_of(x)) ? shifted : int_where(b, too_far, 0, shifted);
}

Value *saturating_cast(Builder *b, Value *x, Element to) {
  Element from = element_of(x);
  int value_bits = element_info(to)->bits - is_signed(to);
  int lost_bits = value_bits - (element_info(from)->mantissa_bits + 1);
  // The largest whole float that the integer type holds.
  double limit = ldexp(1, value_bits) - ldexp(1, lost_bits > 0 ? lost_bits : 0);

  // In this order a NaN becomes the lowest value, which for an unsigned type is right already.
  Value *lowest = constant_real(b, x->type, scalar_real(to, scalar_lowest(to)));
  Value *clamped = at_most(b, unguarded(b, OP_MAX, x, lowest), limit);
  if (is_signed(to)) clamped = real_where(b, binary(b, OP_NE, x, x), 0, clamped);
  const Type *type = type_with_element(x->type, element_info(to)->wide);
  Value *whole = emit_unguarded(b, OP_CAST, VALUES(clamped), type);
  if (lost_bits <= 0) return whole;
  return int_where(b, real_binary(b, OP_LT, limit, x), scalar_highest(to).integer, whole);
}
