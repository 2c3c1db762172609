// Between expressions and scalars: `dim`, `bind`, conditions, and requirements.
#include "dialect/arith.h"
#include "dialect/core.h"
#include "ir/print.h"

Value *dim_value(Builder *b, const Dim *dim, Element element) {
  const Type *type = scalar_type(b->ctx, element);
  if (dim_is_constant(dim) && element != INDEX) return constant_int(b, type, dim->constant);
  return emit_value(b, OP_DIM, NO_VALUES, DIMS(dim), type);
}

const Dim *name_dim(Builder *b, const char *name, const Dim *dim, const Dim *lower,
                    const Dim *upper) {
  if (dim_is_constant(dim) || dim_as_symbol(dim)) return dim;
  if (lower && lower == upper) return lower;
  Op *op = emit(b, OP_DIM, NO_VALUES, DIMS(dim));
  const Dim *symbol = add_symbol_result(op, lower, upper);
  result(op, 0)->name = name;
  return symbol;
}

const Dim *bind(Builder *b, Value *scalar) {
  Element element = element_of(scalar);
  if (b->ctx->failed) return number(b, 1);
  if (scalar->type->kind != TYPE_SCALAR || !(is_integer(element) || element == BOOL)) {
    refuse(b, "a size or an index must be an integer, not %s", type_text(scalar->type));
    return number(b, 1);
  }
  Scalar known;
  if (known_uniform(scalar, &known)) return number(b, known.integer);
  Op *source = defined_by(scalar, OP_DIM);
  if (source && (element == I64 || element == I32)) return source->dims.items[0];

  if (element == BOOL || is_storage(element)) scalar = cast(b, scalar, I64);
  Op *op = emit(b, OP_BIND, VALUES(scalar), NO_DIMS);
  if (element_bytes(element) > 2) return add_symbol_result(op, NULL, NULL);
  return add_symbol_result(op, number(b, scalar_lowest(element).integer),
                           number(b, scalar_highest(element).integer));
}

Value *holds(Builder *b, Dims nonnegative) {
  Dims open = {0};
  FOR_EACH (d, nonnegative) {
    if (dim_proves_nonnegative(d)) continue;
    if (dim_proves_lt(d, number(b, 0))) return constant_bool(b, false);
    PUSH(b->ctx->arena, open, d);
  }
  if (!open.count) return constant_bool(b, true);
  return emit_value(b, OP_HOLDS, NO_VALUES, open, scalar_type(b->ctx, BOOL));
}

Value *holds_le(Builder *b, const Dim *x, const Dim *y) {
  if (dim_proves_le(x, y)) return constant_bool(b, true);
  return dim_proves_lt(y, x) ? constant_bool(b, false) : holds(b, DIMS(dim_sub(y, x)));
}

Value *holds_equal(Builder *b, const Dim *x, const Dim *y) {
  if (dim_proves_different(x, y)) return constant_bool(b, false);
  return holds(b, DIMS(dim_sub(x, y), dim_sub(y, x)));
}

Value *holds_within(Builder *b, const Dim *position, const Dim *size) {
  return holds(b, DIMS(position, dim_add_int(dim_sub(size, position), -1)));
}

const char *literal_text(Context *ctx, const char *text) {
  Text literal = {.arena = ctx->arena};
  for (; *text; text++)
    text_append_bytes(&literal, *text == '{' ? "{{" : text, *text == '{' ? 2 : 1);
  return text_string(&literal);
}

static const char *fill_message(Context *ctx, const char *message, Dims values) {
  Text filled = {.arena = ctx->arena};
  for (int next = 0; *message; message++) {
    if (message[0] == '{' && message[1] == '}' && next < values.count) {
      text_append(&filled, brief_dim_text(values.items[next++]));
      message++;
      continue;
    }
    text_append_bytes(&filled, message, 1);
    if (message[0] == '{' && message[1] == '{') message++;
  }
  return text_string(&filled);
}

void require(Builder *b, Value *condition, const char *message, Dims values) {
  if (b->ctx->failed || is_uniformly(condition, 1)) return;
  const Op *owner = b->region->owner;
  if (is_uniformly(condition, 0) && (owner->kind == OP_FUNC || has_attr(owner, TENTATIVE))) {
    refuse(b, "%s", fill_message(b->ctx, message, values));
    return;
  }
  Op *op = emit(b, OP_ASSERT, VALUES(condition), values);
  set_text(op, "message", message);
  const char *where = location_text(b->ctx, b->location);
  if (*where) set_text(op, "where", where);
}

const Dim *require_equal(Builder *b, const Dim *x, const Dim *y, const char *message) {
  if (x == y) return x;
  require(b, holds_equal(b, x, y), message, DIMS(x, y));
  return dim_lighter(x, y);
}
