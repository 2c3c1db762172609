#include "dialect/arith.h"

#include <math.h>

#include "dialect/cell.h"
#include "ir/print.h"

Value *constant(Builder *b, const Type *type, Scalar value) {
  if (b->ctx->failed) return b->ctx->poison;
  Value *v = emit_value(b, OP_CONSTANT, NO_VALUES, NO_DIMS, type);
  set_scalar(v->op, "value", type->element, value);
  return v;
}

Value *constant_real(Builder *b, const Type *type, double value) {
  return constant(b, type, scalar_of_real(type->element, value));
}

Value *constant_int(Builder *b, const Type *type, int64_t value) {
  return constant(b, type, scalar_of_integer(type->element, value));
}

Value *constant_bool(Builder *b, bool value) {
  return constant_int(b, scalar_type(b->ctx, BOOL), value);
}

bool known_uniform(const Value *v, Scalar *value) {
  if (!defined_by(v, OP_CONSTANT)) return false;
  *value = get_scalar(v->op, "value", element_of(v));
  return true;
}

bool is_uniformly(const Value *v, double value) {
  Scalar known;
  return known_uniform(v, &known) && scalar_real(element_of(v), known) == value;
}

// --- Folding

static Value *fold_known(Builder *b, OpKind kind, Values operands, const Type *type) {
  Element from = element_of(operands.items[operands.count - 1]);
  Cell cells[3] = {0}, folded[SMALL_TENSOR];
  bool uniform = true;
  FOR_EACH (value, operands) uniform = uniform && defined_by(value, OP_CONSTANT);
  int count = uniform ? 1 : is_tensor(type) ? small_count(type->shape) : -1;
  for (int position = 0; position < count; position++) {
    for (int k = 0; k < operands.count; k++)
      if (!known_cell(operands.items[k], position, &cells[k])) return NULL;
    if (!fold_cells(b->ctx, kind, from, type->element, cells, &folded[position])) return NULL;
  }
  if (count < 0) return NULL;
  return uniform ? constant(b, type, folded[0].scalar) : tensor_of_cells(b, type, folded);
}

/// What `x op y` is when y alone decides it. Floats keep x + 0, which turns -0 into 0.
static Value *fold_right_identity(OpKind kind, Value *x, Value *y) {
  Element element = element_of(x);
  Scalar known;
  if (!known_uniform(y, &known)) return NULL;
  double value = scalar_real(element, known);
  switch (kind) {
  case OP_ADD: return value == 0 && (!is_float(element) || signbit(value)) ? x : NULL;
  case OP_SUB: return value == 0 && !signbit(value) ? x : NULL;
  case OP_MUL:
  case OP_DIV: return value == 1 ? x : NULL;
  case OP_AND: return value == 0 ? y : element == BOOL ? x : NULL;
  case OP_OR: return value == 0 ? x : element == BOOL ? y : NULL;
  case OP_XOR:
  case OP_SHL:
  case OP_SHR: return value == 0 ? x : NULL;
  case OP_MIN: return known.integer == scalar_highest(element).integer ? x : NULL;
  case OP_MAX: return known.integer == scalar_lowest(element).integer ? x : NULL;
  default: return NULL;
  }
}

static Value *fold_identity(OpKind kind, Values operands, Element to) {
  Value **x = operands.items;
  if (kind == OP_CAST || kind == OP_BITCAST) return element_of(x[0]) == to ? x[0] : NULL;
  if (kind == OP_NOT) return defined_by(x[0], OP_NOT) ? operand(x[0]->op, 0) : NULL;
  if (kind == OP_SELECT) {
    if (x[1] == x[2] || is_uniformly(x[0], 1)) return x[1];
    return is_uniformly(x[0], 0) ? x[2] : NULL;
  }
  if (operands.count != 2) return NULL;
  Value *folded = fold_right_identity(kind, x[0], x[1]);
  if (folded || !(op_info(kind)->traits & COMMUTATIVE)) return folded;
  return fold_right_identity(kind, x[1], x[0]);
}

// --- Typing

/// NULL after a failure.
static const Type *result_type(Builder *b, OpKind kind, Values operands, Element to) {
  const char *name = op_info(kind)->name;
  const Type *type = operands.items[kind == OP_SELECT]->type;
  for (int k = 0; k < operands.count; k++) {
    const Type *given = operands.items[k]->type, *wanted = type;
    if (kind == OP_SELECT && k == 0) {
      bool whole = type->kind == TYPE_VECTOR && given->kind == TYPE_SCALAR;
      wanted = whole ? scalar_type(b->ctx, BOOL) : type_with_element(type, BOOL);
    }
    if (!types_agree(given, wanted))
      refuse(b, "the operands of %s must agree, but there is %s where %s is needed", name,
             type_text(given), type_text(wanted));
  }
  const char *wants = elementwise_wants(kind, type->element);
  if (wants) refuse(b, "%s takes %s, not %s", name, wants, element_name(type->element));
  if (kind == OP_BITCAST && element_bytes(to) != element_bytes(type->element))
    refuse(b, "%s and %s differ in size", element_name(type->element), element_name(to));
  if (b->ctx->failed) return NULL;
  if (kind == OP_CAST || kind == OP_BITCAST) return type_with_element(type, to);
  bool compares = kind == OP_EQ || kind == OP_NE || kind == OP_LT || kind == OP_LE;
  return compares ? type_with_element(type, BOOL) : type;
}

Value *elementwise(Builder *b, OpKind kind, Values operands, Element to) {
  const Type *type = b->ctx->failed ? NULL : result_type(b, kind, operands, to);
  if (!type) return b->ctx->poison;
  Value *folded = fold_identity(kind, operands, to);
  if (!folded) folded = fold_known(b, kind, operands, type);
  return folded ? folded : emit_value(b, kind, operands, NO_DIMS, type);
}

Value *elementwise_like(Builder *b, const Op *op, Values operands) {
  uint32_t older = b->ctx->value_count;
  Value *v = elementwise(b, op->kind, operands, element_of(result(op, 0)));
  if (v->id > older && defined_by(v, op->kind))
    FOR_EACH (attr, op->attrs) set_attr(v->op, attr);
  return v;
}

Value *unary(Builder *b, OpKind kind, Value *x) {
  return elementwise(b, kind, VALUES(x), NO_ELEMENT);
}

Value *binary(Builder *b, OpKind kind, Value *x, Value *y) {
  return elementwise(b, kind, VALUES(x, y), NO_ELEMENT);
}

Value *binary_real(Builder *b, OpKind kind, Value *x, double y) {
  return binary(b, kind, x, constant_real(b, x->type, y));
}

Value *binary_int(Builder *b, OpKind kind, Value *x, int64_t y) {
  return binary(b, kind, x, constant_int(b, x->type, y));
}

Value *real_binary(Builder *b, OpKind kind, double x, Value *y) {
  return binary(b, kind, constant_real(b, y->type, x), y);
}

Value *multiply_add(Builder *b, Value *x, Value *y, Value *addend) {
  if (!is_float(element_of(x))) return binary(b, OP_ADD, addend, binary(b, OP_MUL, x, y));
  return elementwise(b, OP_FMA, VALUES(x, y, addend), NO_ELEMENT);
}

Value *choose(Builder *b, Value *condition, Value *chosen, Value *other) {
  return elementwise(b, OP_SELECT, VALUES(condition, chosen, other), NO_ELEMENT);
}

Value *cast(Builder *b, Value *x, Element to) { return elementwise(b, OP_CAST, VALUES(x), to); }

Value *bitcast(Builder *b, Value *x, Element to) {
  return elementwise(b, OP_BITCAST, VALUES(x), to);
}
