// canonicalize: builds each op again, so that the builders fold what has become foldable, and
// applies the few rewrites that look beyond one op.
//
//   %b = graph.view %v [$1] : tensor<[n, 8], f32>        %e = exp %v : tensor<[8], f32>
//   %e = exp %b : tensor<[n, 8], f32>              =>    %b = graph.view %e [$1]
#include "dialect/access.h"
#include "ir/clone.h"
#include "passes/passes.h"

static bool is_constant_along(const Value *tensor, int axis) {
  if (defined_by(tensor, OP_CONSTANT)) return true;
  const Op *source = defined_by(tensor, OP_VIEW);
  return source && !shape_uses(shape_of_dims(source->dims), dim_axis(source->ctx, axis));
}

/// A view that turns out to be empty may point anywhere, as a tiling of nothing does.
static bool is_readable_when_empty(const Value *tensor) {
  const Op *op = defined_by(tensor, OP_VIEW);
  return !is_plain_movement(op) ||
         lies_inside(operand(op, 0), source_index(op, variable_index(op->ctx, shape_of(tensor))));
}

/// Computes once what is the same all along an axis.
static Value *compute_before_broadcast(Builder *b, Op *op) {
  Shape shape = shape_of(result(op, 0)), smaller = shape;
  Index position = identity_index(b->ctx, shape.rank);
  for (int axis = 0; axis < shape.rank; axis++) {
    bool repeated = true;
    FOR_EACH (value, op->operands) repeated = repeated && is_constant_along(value, axis);
    if (!repeated) continue;
    bool is_readable = true;
    FOR_EACH (value, op->operands) is_readable = is_readable && is_readable_when_empty(value);
    smaller.at[axis] = is_readable ? number(b, 1) : dim_min_int(shape.at[axis], 1);
    position.at[axis] = number(b, 0);
  }
  if (shapes_equal(shape, smaller)) return NULL;
  Values operands = {0};
  FOR_EACH (value, op->operands) PUSH(b->ctx->arena, operands, view(b, value, smaller, position));
  return view(b, elementwise_like(b, op, operands), shape, position);
}

/// x / c becomes x * (1 / c) only on its way into a function that is approximated anyway.
static Value *multiply_by_reciprocal(Builder *b, Op *op) {
  Scalar divisor;
  Value *x = operand(op, 0);
  if (op->kind != OP_DIV || element_of(x) != F32 || !known_uniform(operand(op, 1), &divisor))
    return NULL;
  if (!(divisor.real > 1e-30 && divisor.real < 1e30) || !result(op, 0)->users.count) return NULL;
  FOR_EACH (user, result(op, 0)->users)
    if (user->kind != OP_ERF && user->kind != OP_TANH) return NULL;
  return binary_real(b, OP_MUL, x, 1 / divisor.real);
}

static Value *rebuild_elementwise(Builder *b, Op *op) {
  Value *v = multiply_by_reciprocal(b, op);
  if (!v) v = compute_before_broadcast(b, op);
  return v ? v : elementwise_like(b, op, op->operands);
}

/// The concat that makes the first part of `op` for it alone, along the same axis, or NULL.
static Op *first_part_of(const Op *op) {
  Op *inner = op->kind == OP_CONCAT ? defined_by(operand(op, 0), OP_CONCAT) : NULL;
  bool is_own = inner && inner->parent == op->parent && result(inner, 0)->users.count == 1;
  return is_own && get_int(inner, "axis") == get_int(op, "axis") ? inner : NULL;
}

/// Appends in a row become one, which `bufferize` can do in place. NULL but for the last of them.
static Value *join_appends(Builder *b, Op *op) {
  Ops users = result(op, 0)->users, chain = {0};
  if (!first_part_of(op) || (users.count && first_part_of(users.items[0]) == op)) return NULL;
  for (Op *link = op; link; link = first_part_of(link)) PUSH(b->ctx->arena, chain, link);
  Values parts = {0};
  for (int k = chain.count - 1; k >= 0; k--)
    FOR_EACH (part, values_from(chain.items[k]->operands, k < chain.count - 1))
      PUSH(b->ctx->arena, parts, part);
  return concat(b, parts, (int)get_int(op, "axis"));
}

/// NULL for an op that has no folding builder.
static Value *rebuild(Builder *b, Op *op) {
  if (has_trait(op, ELEMENTWISE)) return rebuild_elementwise(b, op);
  Value *x = op->operands.count ? operand(op, 0) : NULL;
  switch (op->kind) {
  case OP_REDUCE:
    return has_attr(op, "ignores_nan") ? NULL
                                       : reduce(b, get_combiner(op), x, get_ints(op, "axes"));
  case OP_EXTRACT: return extract(b, x, shape_of_dims(op->dims));
  case OP_HOLDS: return holds(b, op->dims);
  case OP_DIM:
    if (is_index(result(op, 0)->type)) return NULL;
    return dim_value(b, op->dims.items[0], element_of(result(op, 0)));
  case OP_CONCAT: {
    Value *joined = join_appends(b, op);
    return joined ? joined : rebuild_movement(b, op);
  }
  default: return rebuild_movement(b, op);
  }
}

/// A tensor that a loop only hands on, as TensorFlow's do their weights, is its initial value.
static void forward_unchanged(Op *loop) {
  const Region *body = body_of(loop);
  int symbols = count_symbols(body->args);
  for (int k = symbols; k < body->args.count; k++) {
    Value *carried = arg(body, k), *initial = operand(loop, 1 + k - symbols);
    if (operand(body->last, 1 + k - symbols) != carried || !is_tensor(carried->type) ||
        carried->type != initial->type || result(loop, k)->type != initial->type)
      continue;
    replace_uses(carried, initial);
    replace_uses(result(loop, k), initial);
  }
}

static void canonicalize_region(Region *region) {
  FOR_OPS (op, region) {
    Scalar condition;
    if (op->kind == OP_LOOP) forward_unchanged(op);
    for (int k = 0; k < op->info->regions; k++) canonicalize_region(&op->regions[k]);
    if (op->kind == OP_IF && known_uniform(operand(op, 0), &condition)) {
      replace_by_region(op, &op->regions[!condition.integer]);
    } else if (op->kind == OP_ASSERT && is_uniformly(operand(op, 0), 1)) {
      op_erase(op);
    } else {
      Builder b = builder_before(op);
      Value *rebuilt = rebuild(&b, op);
      if (rebuilt && !op->ctx->failed) replace_op(op, rebuilt);
    }
  }
}

static void canonicalize(PassRun *run) { canonicalize_region(body_of(run->module)); }

const Pass canonicalize_pass = {
    .name = "canonicalize",
    .summary = "Fold ops, compose views, and compute before broadcasting",
    .takes = AT_ANY_LEVEL & ~AT(LEGAL),
    .run = canonicalize,
};
