#include "dialect/loop.h"

#include <string.h>

static const char *const KIND_NAMES[LOOP_KIND_COUNT] = {
    "serial", "independent", "reduction", "parallel", "vector", "unrolled",
};

LoopKind loop_kind(const Op *loop) {
  const char *name = get_text(loop, "kind");
  int kind = 0;
  while (kind < LOOP_KIND_COUNT && strcmp(name, KIND_NAMES[kind]) != 0) kind++;
  return kind;
}

void set_loop_kind(Op *loop, LoopKind kind) {
  if (kind == LOOP_SERIAL)
    remove_attr(loop, "kind");
  else
    set_text(loop, "kind", KIND_NAMES[kind]);
}

For begin_for(Builder *b, LoopKind kind, const Dim *begin, const Dim *end, Values initial) {
  For loop = {.op = emit(b, OP_FOR, initial, DIMS(begin, end))};
  set_loop_kind(loop.op, kind);
  Region *body = body_of(loop.op);
  loop.i = add_symbol_arg(body, NULL, begin, dim_add_int(end, -1));
  if (dim_is(dim_sub(end, begin), 1)) loop.i = begin;
  FOR_EACH (value, initial) add_arg(body, value->type);
  loop.carried = values_from(body->args, 1);
  enter_region(b, body);
  return loop;
}

For begin_count(Builder *b, LoopKind kind, const Dim *count) {
  return begin_for(b, kind, number(b, 0), count, NO_VALUES);
}

Values end_for(Builder *b, For loop, Values next) {
  emit(b, OP_YIELD, next, NO_DIMS);
  leave_op(b, loop.op);
  FOR_EACH (value, loop.carried) add_result(loop.op, value->type);
  return values_from(loop.op->results, 0);
}

Nest begin_nest(Builder *b, LoopKind kind, Shape shape, Values initial) {
  Nest nest = {.index.rank = shape.rank};
  FOR_EACH (value, initial) PUSH(b->ctx->arena, nest.carried, value);
  for (int k = 0; k < shape.rank; k++) {
    nest.index.at[k] = number(b, 0);
    if (dim_is(shape.at[k], 1)) continue;
    For loop = begin_for(b, kind, number(b, 0), shape.at[k], nest.carried);
    nest.index.at[k] = loop.i;
    nest.carried = loop.carried;
    nest.loops[nest.depth++] = loop;
  }
  return nest;
}

Values end_nest(Builder *b, const Nest *nest, Values next) {
  Values final = {0};
  FOR_EACH (value, next) PUSH(b->ctx->arena, final, value);
  for (int k = nest->depth - 1; k >= 0; k--) final = end_for(b, nest->loops[k], final);
  return final;
}

const Dim *piece_size(const Dim *total, int64_t size, const Dim *k) {
  if (dim_is(dim_mod_int(total, size), 0)) return dim_constant(total->ctx, size);
  return dim_min_int(dim_sub(total, dim_mul_int(k, size)), size);
}

Index name_position(Builder *b, const Dim *offset, Shape shape) {
  Index position = unravel_offset(offset, shape);
  for (int k = 0; k < shape.rank; k++)
    position.at[k] = name_dim(b, NULL, position.at[k], number(b, 0), dim_add_int(shape.at[k], -1));
  return position;
}

// --- Memory

Value *load(Builder *b, Value *buffer, Index position) {
  return emit_value(b, OP_LOAD, VALUES(buffer), dims_of_shape(b->ctx, position),
                    scalar_type(b->ctx, element_of(buffer)));
}

void store(Builder *b, Value *value, Value *buffer, Index position) {
  emit(b, OP_STORE, VALUES(value, buffer), dims_of_shape(b->ctx, position));
}

static int buffer_position(const Op *op) {
  if (op->kind == OP_STORE || op->kind == OP_SCATTER || op->kind == OP_LOOKUP) return 1;
  return op->kind == OP_LOAD || op->kind == OP_GATHER || op->kind == OP_PREFETCH ? 0 : -1;
}

Value *accessed_buffer(const Op *op) {
  return buffer_position(op) < 0 ? NULL : operand(op, buffer_position(op));
}

Value *access_mask(const Op *op) {
  int position = buffer_position(op) + 1;
  return position && position < op->operands.count ? operand(op, position) : NULL;
}

Value *alloc_buffer(Builder *b, Element element, Shape shape) {
  return emit_value(b, OP_ALLOC, NO_VALUES, NO_DIMS, buffer_type(b->ctx, element, shape));
}

Value *local_buffer(Builder *b, Element element, Shape shape) {
  return emit_value(b, OP_LOCAL, NO_VALUES, NO_DIMS, buffer_type(b->ctx, element, shape));
}

Value *subview(Builder *b, Value *buffer, const Dim *offset, const Type *type) {
  Op *outer = defined_by(buffer, OP_SUBVIEW);
  if (outer && element_of(operand(outer, 0)) == element_of(buffer))
    return subview(b, operand(outer, 0), dim_add(outer->dims.items[0], offset), type);
  if (dim_is(offset, 0) && type == buffer->type) return buffer;
  return emit_value(b, OP_SUBVIEW, VALUES(buffer), DIMS(offset), type);
}

const Type *flat_type(const Type *buffer) {
  Context *ctx = buffer->ctx;
  Index last = buffer->shape;
  for (int k = 0; k < last.rank; k++) last.at[k] = dim_add_int(last.at[k], -1);
  const Dim *extent = shape_product(ctx, buffer->shape);
  if (!is_dense(buffer) && !dim_is(extent, 0))
    extent = dim_add_int(linear_offset(ctx, last, buffer->strides), 1);
  return buffer_type(ctx, buffer->element, SHAPE(extent));
}

Value *flat_view(Builder *b, Value *buffer) {
  return subview(b, buffer, number(b, 0), flat_type(buffer->type));
}

Value *root_buffer(Value *buffer) {
  while (defined_by(buffer, OP_SUBVIEW)) buffer = operand(buffer->op, 0);
  return buffer;
}

// --- Others

const Dim *worker_count(Builder *b) {
  Op *function = b->region->owner;
  if (function->kind != OP_FUNC) function = enclosing(function, OP_FUNC);
  Op *first = body_of(function)->first;
  if (first && first->kind == OP_WORKERS && first != b->before) return dim_symbol(result(first, 0));
  Builder start = builder_at_start(body_of(function));
  Op *op = emit(&start, OP_WORKERS, NO_VALUES, NO_DIMS);
  const Dim *workers = add_symbol_result(op, number(b, 1), NULL);
  result(op, 0)->name = "workers";
  return workers;
}
