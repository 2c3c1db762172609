// Builders for `if` and `loop`, whose results may have sizes that only the op itself knows.
#include "dialect/arith.h"
#include "dialect/core.h"
#include "ir/print.h"

static bool is_known_outside(const Dim *d, const Op *op) {
  Values symbols = {0};
  dim_collect_symbols(d, &symbols);
  FOR_EACH (symbol, symbols)
    if (is_defined_inside(symbol, op)) return false;
  return true;
}

static bool same_kind(const Type *x, const Type *y) {
  return x->kind == y->kind && x->element == y->element && x->shape.rank == y->shape.rank;
}

static const Type *with_shape(const Type *type, Shape shape) {
  return is_tensor(type) ? tensor_type(type->ctx, type->element, shape) : type;
}

static Values add_results(Op *op, Types types) {
  FOR_EACH (type, types) add_result(op, type);
  return values_from(op->results, count_symbols(op->results));
}

// --- if

Op *begin_if(Builder *b, Value *condition) {
  Op *branch = emit(b, OP_IF, VALUES(condition), NO_DIMS);
  enter_region(b, &branch->regions[0]);
  return branch;
}

void begin_else(Builder *b, Op *branch, Values then_results) {
  emit(b, OP_YIELD, then_results, NO_DIMS);
  enter_region(b, &branch->regions[1]);
}

static const Dim *join_sizes(Op *branch, const Dim *x, const Dim *y) {
  if (x == y) return x;
  Op *then_exit = branch->regions[0].last, *else_exit = branch->regions[1].last;
  for (int k = 0; k < then_exit->dims.count; k++)
    if (then_exit->dims.items[k] == x && else_exit->dims.items[k] == y)
      return dim_symbol(result(branch, k));
  add_dim(then_exit, x);
  add_dim(else_exit, y);
  bool bounded = is_known_outside(x, branch) && is_known_outside(y, branch);
  return add_symbol_result(branch, dim_constant(branch->ctx, 0), bounded ? dim_max(x, y) : NULL);
}

Values end_if(Builder *b, Op *branch, Values else_results) {
  if (b->region == &branch->regions[0]) begin_else(b, branch, NO_VALUES);
  emit(b, OP_YIELD, else_results, NO_DIMS);
  leave_op(b, branch);

  Values then_results = branch->regions[0].last->operands;
  if (then_results.count != else_results.count)
    refuse(b, "one branch gives %d values and the other %d", then_results.count,
           else_results.count);
  Types types = {0};
  for (int k = 0; k < else_results.count; k++) {
    const Type *y = else_results.items[k]->type;
    const Type *x = k < then_results.count ? then_results.items[k]->type : y;
    if (!same_kind(x, y))
      refuse(b, "one branch gives %s and the other %s", type_text(x), type_text(y));
    Shape shape = x->shape;
    for (int axis = 0; axis < shape.rank; axis++)
      shape.at[axis] = join_sizes(branch, shape.at[axis], y->shape.at[axis]);
    PUSH(b->ctx->arena, types, with_shape(x, shape));
  }
  return add_results(branch, types);
}

// --- loop

static bool varies(const While *loop, int value, int axis) {
  return value < loop->varying.count && (loop->varying.items[value] >> axis & 1);
}

While begin_while(Builder *b, const Dim *trips, Value *go, Values initial, Ints varying) {
  While loop = {.op = emit(b, OP_LOOP, VALUES(go), DIMS(trips))};
  FOR_EACH (axes, varying) PUSH(b->ctx->arena, loop.varying, axes);
  Region *body = body_of(loop.op);
  loop.iteration = add_symbol_arg(body, "i", number(b, 0), dim_add_int(trips, -1));

  Types types = {0};
  for (int k = 0; k < initial.count; k++) {
    Shape shape = shape_of(initial.items[k]);
    for (int axis = 0; axis < shape.rank; axis++) {
      if (!varies(&loop, k, axis)) continue;
      add_dim(loop.op, shape.at[axis]);
      shape.at[axis] = add_symbol_arg(body, NULL, number(b, 0), NULL);
    }
    add_operand(loop.op, initial.items[k]);
    PUSH(b->ctx->arena, types, with_shape(initial.items[k]->type, shape));
  }
  FOR_EACH (type, types) PUSH(b->ctx->arena, loop.carried, add_arg(body, type));
  enter_region(b, body);
  return loop;
}

static const Type *final_type(Builder *b, const While *loop, Op *exit, int k, Value *next) {
  const Type *type = loop->carried.items[k]->type;
  Shape shape = type->shape;
  bool fits = same_kind(type, next->type);
  for (int axis = 0; axis < shape.rank; axis++) {
    if (varies(loop, k, axis)) {
      add_dim(exit, size_of(next, axis));
      shape.at[axis] = add_symbol_result(loop->op, number(b, 0), NULL);
    } else if (dim_proves_different(shape.at[axis], size_of(next, axis))) {
      fits = false;
    }
  }
  if (!fits)
    refuse(b, "a loop carries %s, but its body gives %s", type_text(type), type_text(next->type));
  return with_shape(type, shape);
}

Values end_while(Builder *b, While *loop, Value *go, Values next, Values stacked) {
  Op *op = loop->op, *exit = emit(b, OP_YIELD, VALUES(go), NO_DIMS);
  leave_op(b, op);
  const Dim *most = dim_max_int(op->dims.items[0], 0);
  loop->count = add_symbol_result(op, number(b, 0), dim_is(most, INT64_MAX) ? NULL : most);
  if (is_uniformly(operand(op, 0), 1) && is_uniformly(go, 1)) loop->count = most;

  Types types = {0};
  for (int k = 0; k < loop->carried.count; k++) {
    add_operand(exit, next.items[k]);
    PUSH(b->ctx->arena, types, final_type(b, loop, exit, k, next.items[k]));
  }
  FOR_EACH (value, stacked) {
    for (int axis = 0; axis < rank_of(value); axis++)
      if (!is_known_outside(size_of(value, axis), op))
        refuse(b, "a loop stacks %s, whose shape may change between iterations",
               type_text(value->type));
    add_operand(exit, value);
    Shape shape = shape_join(SHAPE(loop->count), shape_of(value));
    PUSH(b->ctx->arena, types, tensor_type(b->ctx, element_of(value), shape));
  }
  return add_results(op, types);
}
