// One element of a tensor, as scalar code. This is the meaning of each graph op in loops, and
// fusion is no more than calling it for an operand instead of loading one.
#include "ir/clone.h"
#include "passes/lower/lowering.h"

Value *element_or(Lowering *l, Value *source, Index position, Scalar outside) {
  Builder *b = &l->b;
  Dims margins = {0};
  for (int axis = 0; axis < position.rank; axis++) {
    PUSH(b->ctx->arena, margins, position.at[axis]);
    PUSH(b->ctx->arena, margins,
         dim_add_int(dim_sub(size_of(source, axis), position.at[axis]), -1));
  }
  Value *inside = holds(b, margins);
  if (is_uniformly(inside, 1)) return element(l, source, position);
  Value *fill = constant(b, scalar_type(b->ctx, element_of(source)), outside);
  if (is_uniformly(inside, 0)) return fill;
  Op *branch = begin_if(b, inside);
  begin_else(b, branch, VALUES(element(l, source, position)));
  return end_if(b, branch, VALUES(fill)).items[0];
}

/// A binary search among the parts.
static Value *concat_element(Lowering *l, Values parts, int axis, Index position) {
  if (parts.count == 1) return element(l, parts.items[0], position);
  Builder *b = &l->b;
  Values front = {parts.items, parts.count / 2, 0}, back = values_from(parts, front.count);
  Index later = position;
  FOR_EACH (part, front) later.at[axis] = dim_sub(later.at[axis], size_of(part, axis));
  Value *in_back = holds(b, DIMS(later.at[axis]));
  if (is_uniformly(in_back, 1)) return concat_element(l, back, axis, later);
  if (is_uniformly(in_back, 0)) return concat_element(l, front, axis, position);
  Op *branch = begin_if(b, in_back);
  begin_else(b, branch, VALUES(concat_element(l, back, axis, later)));
  return end_if(b, branch, VALUES(concat_element(l, front, axis, position))).items[0];
}

static Value *dims_element(Builder *b, const Op *op, Index position) {
  Value *tensor = result(op, 0);
  const Dim *offset = linear_offset(b->ctx, position, dense_strides(b->ctx, shape_of(tensor)));
  Element wide = element_of(tensor) == BOOL ? I64 : element_of(tensor);
  Value *chosen = dim_value(b, number(b, 0), wide);
  for (int k = 0; k < op->dims.count; k++) {
    Value *reached = holds_le(b, number(b, k), offset);
    if (!is_uniformly(reached, 0))
      chosen = choose(b, reached, dim_value(b, op->dims.items[k], wide), chosen);
  }
  return cast(b, chosen, element_of(tensor));
}

void lower_extracts(Lowering *l, Op *root) {
  Builder resume = l->b;
  Ops ops = nested_ops(root);
  FOR_EACH (op, ops) {
    if (op->kind != OP_EXTRACT || enclosing(op, OP_GENERATE)) continue;
    l->b = builder_before(op);
    replace_op(op, element(l, operand(op, 0), shape_of_dims(op->dims)));
  }
  l->b = resume;
}

static Value *generate_element(Lowering *l, const Op *op, Index position) {
  Builder *b = &l->b;
  Mapping mapping = {.ctx = b->ctx};
  const Region *body = body_of(op);
  map_flow(&mapping, body->args, dims_of_shape(b->ctx, position), NO_VALUES);
  FOR_OPS (inner, body) {
    if (inner->kind == OP_EXTRACT) {
      Index at = shape_of_dims(mapped_dims(&mapping, inner->dims));
      map_value(&mapping, result(inner, 0),
                element(l, mapped_value(&mapping, operand(inner, 0)), at));
    } else if (inner != body->last) {
      lower_extracts(l, clone_op(b, inner, &mapping));
    }
  }
  return mapped_value(&mapping, operand(body->last, 0));
}

// --- Sums

Value *initial_total(Builder *b, const Op *op) {
  Element type = element_of(result(op, 0));
  OpKind combiner = op->kind == OP_REDUCE ? get_combiner(op) : OP_ADD;
  return constant(b, scalar_type(b->ctx, type), identity_of(combiner, type));
}

Value *accumulate(Builder *b, const Op *op, Value *total, Value *x) {
  Value *next = emit_value(b, get_combiner(op), VALUES(x, total), NO_DIMS, total->type);
  if (has_attr(op, "ignores_nan")) set_flag(next->op, "ignores_nan");
  return next;
}

static Value *reduce_element(Lowering *l, const Op *op, Index position) {
  Builder *b = &l->b;
  Ints axes = get_ints(op, "axes");
  Shape extents = {0};
  FOR_EACH (axis, axes) shape_push(&extents, size_of(operand(op, 0), (int)axis));
  Nest nest = begin_nest(b, LOOP_REDUCTION, extents, VALUES(initial_total(b, op)));
  for (int k = 0; k < axes.count; k++) position.at[axes.items[k]] = nest.index.at[k];
  Value *x = element(l, operand(op, 0), position);
  return end_nest(b, &nest, VALUES(accumulate(b, op, nest.carried.items[0], x))).items[0];
}

static Value *end_products(Builder *b, const Nest *nest, Value *x, Value *y) {
  Value *sum = nest->carried.items[0];
  x = cast(b, x, element_of(sum));
  return end_nest(b, nest, VALUES(multiply_add(b, x, cast(b, y, element_of(sum)), sum))).items[0];
}

static Value *matmul_element(Lowering *l, const Op *op, Index position) {
  Builder *b = &l->b;
  Nest nest = begin_nest(b, LOOP_REDUCTION, SHAPE(size_of(operand(op, 0), -1)),
                         VALUES(initial_total(b, op)));
  Index left = position, right = position;
  left.at[position.rank - 1] = right.at[position.rank - 2] = nest.index.at[0];
  Value *x = element(l, operand(op, 0), left);
  return end_products(b, &nest, x, element(l, operand(op, 1), right));
}

static Value *conv_element(Lowering *l, const Op *op, Index position) {
  Builder *b = &l->b;
  Value *x = operand(op, 0), *weights = operand(op, 1);
  int space = op->dims.count;
  Nest nest = begin_nest(b, LOOP_REDUCTION, shape_slice(shape_of(weights), 0, space + 1),
                         VALUES(initial_total(b, op)));
  Index at = position;
  for (int k = 0; k < space; k++)
    at.at[k + 1] = tap_position(op, k, position.at[k + 1], nest.index.at[k]);
  const Dim *filter = position.at[space + 1];
  const Dim *group =
      dim_floordiv(filter, dim_floordiv_int(size_of(weights, -1), get_int(op, "groups")));
  at.at[space + 1] = dim_add(dim_mul(group, size_of(weights, -2)), nest.index.at[space]);
  Value *sample = element_or(l, x, at, get_scalar(op, "fill", element_of(x)));
  return end_products(b, &nest, sample, element(l, weights, shape_join(nest.index, SHAPE(filter))));
}

// --- Dispatch

static Value *compute_element(Lowering *l, Value *tensor, Index position) {
  Builder *b = &l->b;
  Op *op = tensor->op;
  Element type = element_of(tensor);
  if (!op) return refuse(b, "a tensor argument cannot be lowered: run bufferize first");
  if (has_trait(op, ELEMENTWISE)) {
    Values scalars = {0};
    FOR_EACH (value, op->operands) PUSH(b->ctx->arena, scalars, element(l, value, position));
    Value *scalar = elementwise_like(b, op, scalars);
    if (scalar->op && has_attr(scalar->op, "root")) {
      remove_attr(scalar->op, "root");
      remove_schedule(scalar->op);
    }
    return scalar;
  }
  if (is_plain_movement(op)) return element(l, operand(op, 0), source_index(op, position));
  switch (op->kind) {
  case OP_READ: return load(b, operand(op, 0), position);
  case OP_DATA: {
    Value *weight =
        emit_value(b, OP_WEIGHT, NO_VALUES, NO_DIMS, buffer_type(b->ctx, type, shape_of(tensor)));
    set_blob(weight->op, "data", get_blob(op, "data"));
    return load(b, weight, position);
  }
  case OP_CONSTANT: return constant(b, scalar_type(b->ctx, type), get_scalar(op, "value", type));
  case OP_DIMS: return dims_element(b, op, position);
  case OP_COPY: return element(l, operand(op, 0), position);
  case OP_VIEW:
    return element_or(l, operand(op, 0), source_index(op, position), get_scalar(op, "fill", type));
  case OP_CONCAT: return concat_element(l, op->operands, (int)get_int(op, "axis"), position);
  case OP_GENERATE: return generate_element(l, op, position);
  case OP_REDUCE: return reduce_element(l, op, position);
  case OP_MATMUL: return matmul_element(l, op, position);
  case OP_CONV: return conv_element(l, op, position);
  default: return refuse(b, "%s cannot be computed one element at a time", op->info->name);
  }
}

static bool is_in_scope(const Builder *b, const Value *scalar) {
  for (const Region *region = b->region; region; region = region->owner->parent)
    if (region == home_of(scalar)) return true;
  return false;
}

Value *element(Lowering *l, Value *tensor, Index position) {
  if (l->b.ctx->failed) return l->b.ctx->poison;
  Value *scalar = map_get(&l->held, tensor);
  if (scalar) return scalar;

  uintptr_t key[MAX_RANK + 1] = {(uintptr_t)tensor};
  for (int k = 0; k < position.rank; k++) key[k + 1] = (uintptr_t)position.at[k];
  size_t size = (size_t)(position.rank + 1) * sizeof key[0];
  scalar = map_get_bytes(&l->elements, key, size);
  if (scalar && is_in_scope(&l->b, scalar)) return scalar;

  const Storage *storage = map_get(&l->stored, tensor);
  const Location *outer = l->b.location;
  if (tensor->op && tensor->op->location) l->b.location = tensor->op->location;
  scalar = storage && storage->buffer
               ? load(&l->b, storage->buffer, index_at(storage->position, position))
               : compute_element(l, tensor, position);
  l->b.location = outer;
  map_put_bytes(l->b.ctx->arena, &l->elements, key, size, scalar);
  return scalar;
}

void hold(Lowering *l, Value *tensor, Value *scalar) {
  map_put(l->b.ctx->arena, &l->held, tensor, scalar);
}

void keep_in(Lowering *l, Value *tensor, Storage storage) {
  Storage *kept = NEW(l->b.ctx->arena, Storage);
  *kept = storage;
  map_put(l->b.ctx->arena, &l->stored, tensor, kept);
}
