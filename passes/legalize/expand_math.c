// expand-math: rewrites arithmetic until each op is one machine instruction with no undefined case.
//
//   %m = max %x, %y : f32    =>    %bare = max %x, %y {ignores_nan} : f32
//                                  %nan = ne %x, %x : bool
//                                  %m = select %nan, %x, %bare : f32
//
// The elementary functions become polynomials; see math/. Casts from and to storage types are left
// to `legalize-types`.
#include <math.h>

#include "dialect/loop.h"
#include "dialect/multiply.h"
#include "passes/legalize/math/functions.h"
#include "passes/passes.h"

/// What an op that combines amounts to on bool.
static OpKind logical_form(OpKind kind) {
  if (kind == OP_ADD || kind == OP_MAX) return OP_OR;
  return kind == OP_MUL || kind == OP_MIN ? OP_AND : kind;
}

static Value *fold_lanes(Builder *b, OpKind combiner, Value *x) {
  Value *folded = emit_value(b, OP_FOLD, VALUES(x), NO_DIMS, scalar_type(b->ctx, element_of(x)));
  set_combiner(folded->op, combiner);
  return folded;
}

// The functions below return what replaces the op, or NULL if it stays.

static Value *expand_fold(Builder *b, OpKind combiner, Value *x) {
  if (element_of(x) == BOOL && logical_form(combiner) != combiner)
    return fold_lanes(b, logical_form(combiner), x);
  if (!is_float(element_of(x)) || (combiner != OP_MIN && combiner != OP_MAX)) return NULL;
  Value *extreme = fold_lanes(b, combiner, x);
  set_flag(extreme->op, "ignores_nan");
  return real_where(b, fold_lanes(b, OP_OR, binary(b, OP_NE, x, x)), NAN, extreme);
}

/// A float that was clamped to fit a byte need not pass through one on its way to a wider integer.
static Value *widened_directly(Builder *b, const Value *x, Element to) {
  const Op *narrowing = defined_by(x, OP_CAST);
  Element from = element_of(x);
  if (!narrowing || !has_attr(narrowing, "in_range") ||
      !is_float(element_of(operand(narrowing, 0))) || (from != I8 && from != U8) ||
      (to != I16 && to != I32))
    return NULL;
  return emit_unguarded(b, OP_CAST, VALUES(operand(narrowing, 0)), type_with_element(x->type, to));
}

static Value *expand_conversion(Builder *b, OpKind kind, Value *x, Element to) {
  Element from = element_of(x);
  if (from == to || is_storage(from) || is_storage(to)) return NULL;
  if (kind == OP_CAST)
    return is_float(from) && is_integer(to) ? saturating_cast(b, x, to)
                                            : widened_directly(b, x, to);
  // A bool is a byte in memory only.
  return from == BOOL || to == BOOL ? cast(b, x, to) : NULL;
}

static Value *expand_integer(Builder *b, OpKind kind, Value *x, Value *y) {
  const ElementInfo *info = element_info(element_of(x));
  Scalar right;
  bool known = known_uniform(y, &right);
  switch (kind) {
  case OP_DIV:
  case OP_REM:
    if (known && right.integer != 0 && right.integer != -1) return NULL;
    return guarded_division(b, kind, x, y);
  case OP_SHL:
  case OP_SHR:
    if (known && right.integer >= 0 && right.integer < info->bits) return NULL;
    return guarded_shift(b, kind, x, y);
  default: return NULL;
  }
}

static Value *expand_float(Builder *b, const Op *op, Value *x) {
  if (op->kind == OP_MIN || op->kind == OP_MAX)
    return guarded_extreme(b, op->kind, x, operand(op, 1));
  if (is_storage(element_of(x))) return NULL;
  if (op->kind == OP_REM) return exact_remainder(b, x, operand(op, 1));
  if (op->kind == OP_POW) return approximate_pow(b, x, operand(op, 1));
  if (op->kind == OP_EXP && element_of(x) == F32 && has_attr(op, "nonpositive"))
    return short_nonpositive_exp(b, x);
  static Value *(*const functions[OP_KIND_COUNT])(Builder *, Value *) = {
      [OP_EXP] = approximate_exp,     [OP_LOG] = approximate_log,
      [OP_ERF] = approximate_erf,     [OP_SIN] = approximate_sin,
      [OP_COS] = approximate_cos,     [OP_TAN] = approximate_tan,
      [OP_ASIN] = approximate_asin,   [OP_ACOS] = approximate_acos,
      [OP_ATAN] = approximate_atan,   [OP_SINH] = approximate_sinh,
      [OP_COSH] = approximate_cosh,   [OP_TANH] = approximate_tanh,
      [OP_ASINH] = approximate_asinh, [OP_ACOSH] = approximate_acosh,
      [OP_ATANH] = approximate_atanh,
  };
  return functions[op->kind] ? functions[op->kind](b, x) : NULL;
}

static Value *unpack(Builder *b, Value *lane, Element element, int k) {
  int bits = element_info(element)->bits;
  if (element == U8)
    return binary_int(b, OP_AND, binary_int(b, OP_SHR, lane, (int64_t)k * bits), UINT8_MAX);
  lane = binary_int(b, OP_SHR, binary_int(b, OP_SHL, lane, 32 - (k + 1) * bits), 32 - bits);
  return element == BF16 ? bitcast(b, binary_int(b, OP_SHL, lane, bits), F32) : lane;
}

/// The first two products go to the low half of the sum, and the others to the high half.
static Value *expand_dot_in_halves(Builder *b, const Op *op, const Multiply *m) {
  enum { HALF = 16 };
  Value *halves[] = {operand(op, 2), binary_int(b, OP_SHR, operand(op, 2), HALF)};
  for (int k = 0; k < multiply_depth(m); k++) {
    Value *left = unpack(b, operand(op, 0), m->left, k);
    halves[k / 2] = multiply_add(b, left, unpack(b, operand(op, 1), m->right, k), halves[k / 2]);
  }
  Value *low = binary_int(b, OP_AND, halves[0], UINT16_MAX);
  return binary(b, OP_OR, low, binary_int(b, OP_SHL, halves[1], HALF));
}

static Value *expand_dot(Builder *b, const Op *op) {
  Target target = target_of(enclosing(op, OP_MODULE));
  const Multiply *m = multiply_of(op);
  Value *sum = operand(op, 2);
  if (target_has_multiply(target, m) && sum->type->lanes == target_lanes(target, m->sum))
    return NULL;
  if (m->sums_in_halves) return expand_dot_in_halves(b, op, m);
  for (int k = 0; k < multiply_depth(m); k++) {
    Value *left = unpack(b, operand(op, 0), m->left, k);
    sum = multiply_add(b, left, unpack(b, operand(op, 1), m->right, k), sum);
  }
  return sum;
}

static Value *expand(Builder *b, const Op *op) {
  if (op->kind == OP_DOT) return expand_dot(b, op);
  Value *x = operand(op, 0);
  if (op->kind == OP_FOLD) return expand_fold(b, get_combiner(op), x);
  if (op->kind == OP_CAST || op->kind == OP_BITCAST)
    return expand_conversion(b, op->kind, x, element_of(result(op, 0)));
  if (is_float(element_of(x))) return expand_float(b, op, x);
  if (op->operands.count != 2) return NULL;
  if (is_integer(element_of(x))) return expand_integer(b, op->kind, x, operand(op, 1));
  OpKind logical = logical_form(op->kind);
  return logical == (OpKind)op->kind ? NULL : binary(b, logical, x, operand(op, 1));
}

/// An op that needs no guard is an instruction already, unless it is on bool.
static bool may_expand(const Op *op) {
  if (!has_trait(op, ELEMENTWISE) && op->kind != OP_FOLD && op->kind != OP_DOT) return false;
  if (has_attr(op, "by_library")) return false;
  return (!has_attr(op, "ignores_nan") && !has_attr(op, "in_range")) ||
         element_of(operand(op, 0)) == BOOL;
}

static void run_expand_math(PassRun *run) {
  Ops ops = nested_ops(run->module);
  FOR_EACH (op, ops) {
    if (!may_expand(op)) continue;
    Builder b = builder_before(op);
    Value *expanded = expand(&b, op);
    if (expanded) replace_op(op, expanded);
  }
}

const Pass expand_math_pass = {
    .name = "expand-math",
    .summary = "Rewrite arithmetic as single instructions: polynomials, guards and clamps",
    .takes = AT(LOOP),
    .run = run_expand_math,
};
