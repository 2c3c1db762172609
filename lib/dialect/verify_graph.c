// The rules of graph.def.
#include <inttypes.h>

#include "dialect/arith.h"
#include "dialect/blocks.h"
#include "dialect/checks.h"
#include "dialect/forest.h"
#include "dialect/multiply.h"

/// A product of narrow elements has other types on its right side and in its result.
static bool is_narrow_product(const Op *op) {
  const Multiply *multiply = narrow_multiply(element_of(operand(op, 0)));
  return (op->kind == OP_MATMUL || op->kind == OP_CONV || op->kind == OP_PRODUCT ||
          op->kind == OP_WINOGRAD) &&
         multiply && element_of(result(op, 0)) == multiply->sum;
}

static bool check_result(const Op *op, Shape shape) {
  Element element = element_of(is_narrow_product(op) ? result(op, 0) : operand(op, 0));
  return check_agrees(op, "result", result_type(op, 0), tensor_type(op->ctx, element, shape));
}

static bool check_operand(const Op *op, int k, Shape shape) {
  Element element = element_of(operand(op, 0));
  if (is_narrow_product(op)) element = narrow_multiply(element)->right;
  return check_agrees(op, "operand", operand_type(op, k), tensor_type(op->ctx, element, shape));
}

static bool check_multiplies(const Op *op) {
  return is_narrow_product(op) || check_computes(op, OP_MUL, element_of(operand(op, 0)));
}

static int packed_in_lane(const Op *op) {
  return is_narrow_product(op) ? multiply_depth(narrow_multiply(element_of(operand(op, 0)))) : 1;
}

static bool check_axis(const Op *op, int64_t axis) {
  int rank = rank_of(operand(op, 0));
  return (axis >= 0 && axis < rank) ||
         invalid(op, "has the axis %" PRId64 ", but its operand has rank %d", axis, rank);
}

// --- Constants and movement

static bool verify_dims(const Op *op) {
  const Type *type = result_type(op, 0);
  if (!is_integer(type->element) && type->element != BOOL)
    return invalid(op, "gives integers or bools, not %s", element_name(type->element));
  return shape_static_count(type->shape) == op->dims.count ||
         invalid(op, "has %d elements, which is not the size of %s", op->dims.count,
                 type_text(type));
}

static bool verify_reshape(const Op *op) {
  const Dim *from = shape_product(op->ctx, shape_of(operand(op, 0)));
  const Dim *to = shape_product(op->ctx, shape_of(result(op, 0)));
  if (dim_proves_different(from, to))
    return invalid(op, "turns %s elements into %s", dim_text(from), dim_text(to));
  return check_result(op, shape_of(result(op, 0)));
}

static bool verify_view(const Op *op) {
  int rank = rank_of(result(op, 0));
  if (!check_dim_count(op, rank_of(operand(op, 0)))) return false;
  FOR_EACH (position, op->dims)
    for (int axis = rank; axis < MAX_RANK; axis++)
      if (dim_uses(position, dim_axis(op->ctx, axis)))
        return invalid(op, "uses $%d, but its result has rank %d", axis, rank);
  return check_result(op, shape_of(result(op, 0)));
}

static bool verify_concat(const Op *op) {
  if (!check_axis(op, get_int(op, "axis"))) return false;
  int axis = (int)get_int(op, "axis");
  Shape shape = shape_of(operand(op, 0));
  const Dim *total = dim_constant(op->ctx, 0);
  for (int k = 0; k < op->operands.count; k++) {
    shape.at[axis] = size_of(operand(op, k), axis);
    if (!check_operand(op, k, shape)) return false;
    total = dim_add(total, shape.at[axis]);
  }
  shape.at[axis] = total;
  return check_result(op, shape);
}

// --- Computation

static bool verify_reduce(const Op *op) {
  Shape shape = shape_of(operand(op, 0));
  Ints axes = get_ints(op, "axes");
  for (int k = 0; k < axes.count; k++) {
    if (!check_axis(op, axes.items[k])) return false;
    if (k && axes.items[k] <= axes.items[k - 1]) return invalid(op, "needs ascending axes");
    shape.at[axes.items[k]] = dim_constant(op->ctx, 1);
  }
  return check_combiner(op, element_of(operand(op, 0))) && check_result(op, shape);
}

static bool verify_softmax(const Op *op) {
  return check_axis(op, get_int(op, "axis")) &&
         check_computes(op, OP_EXP, element_of(operand(op, 0))) &&
         check_result(op, shape_of(operand(op, 0)));
}

static bool check_product_operands(const Op *op) {
  int rank = rank_of(operand(op, 0)), other = rank_of(operand(op, 1));
  if (rank < 2 || other != rank)
    return invalid(op, "needs operands of one rank, at least 2, not %d and %d", rank, other);
  return check_multiplies(op);
}

static bool verify_matmul(const Op *op) {
  if (!check_product_operands(op)) return false;
  Shape right = shape_of(operand(op, 0)), product = right;
  int last = right.rank - 1;
  right.at[last - 1] = right.at[last];
  right.at[last] = product.at[last] = size_of(operand(op, 1), last);
  return check_operand(op, 1, right) && check_result(op, product);
}

static bool check_steps(const Op *op, const char *name) {
  Ints steps = get_ints(op, name);
  bool valid = steps.count == op->dims.count;
  FOR_EACH (step, steps) valid &= step > 0;
  return valid || invalid(op, "needs {%s} with a positive entry for each spatial axis", name);
}

static bool verify_conv(const Op *op) {
  const Value *x = operand(op, 0), *weights = operand(op, 1);
  if (!check_product_operands(op) || !check_dim_count(op, rank_of(x) - 2) ||
      !check_steps(op, "strides") || !check_steps(op, "dilations") ||
      !check_operand(op, 1, shape_of(weights)))
    return false;
  int64_t groups = get_int(op, "groups");
  if (groups < 1) return invalid(op, "needs at least one group");
  const Dim *channels = dim_mul_int(size_of(weights, -2), groups), *filters = size_of(weights, -1);
  if (dim_proves_different(channels, size_of(x, -1)))
    return invalid(op, "has weights for %s channels, but an input with %s", dim_text(channels),
                   dim_text(size_of(x, -1)));
  if (dim_is_constant(filters) && filters->constant % groups)
    return invalid(op, "cannot split %s filters into %" PRId64 " groups", dim_text(filters),
                   groups);
  Shape shape = shape_of(x);
  for (int k = 1; k < shape.rank; k++) shape.at[k] = size_of(result(op, 0), k);
  shape.at[shape.rank - 1] = filters;
  return check_result(op, shape);
}

/// Panels end in their width, which the tile's code depends on.
static bool check_panels(const Op *op, const Dim *panels, const Dim *columns) {
  const Dim *width = dim_floordiv_int(size_of(operand(op, 1), -1), packed_in_lane(op));
  if (op->kind != OP_PRODUCT && op->operands.count > 2) width = size_of(operand(op, 2), -1);
  if (!dim_is_constant(width) || width->constant < 1 || width->constant > 256)
    return invalid(op, "needs panels of a fixed width from 1 to 256");
  return !dim_proves_different(panels, dim_ceildiv(columns, width)) ||
         invalid(op, "cannot hold %s columns in %s panels", dim_text(columns), dim_text(panels));
}

static bool check_outliers(const Op *op) {
  if (op->operands.count == 2) return true;
  const Value *panels = operand(op, 1), *outliers = operand(op, 2);
  if (op->operands.count != 5 || !has_attr(op, "small_weights") || element_of(panels) != I8 ||
      element_of(outliers) != I8 || rank_of(outliers) != 2 || element_of(operand(op, 3)) != I32 ||
      element_of(operand(op, 4)) != I32)
    return invalid(op, "takes i8 outliers, i32 steps and i32 starts, all with {small_weights}");
  const Dim *bytes = size_of(outliers, 1);
  const Dim *vectors = bytes->constant > 0 ? dim_exact_div(size_of(panels, -1), bytes) : NULL;
  if (!vectors || !dim_is_constant(bytes) || bytes->constant % 4)
    return invalid(op, "needs outliers whose rows are whole lanes, and divide a panel");
  vectors = dim_mul(vectors, dim_mul(size_of(panels, 0), size_of(panels, 1)));
  return (shapes_equal(shape_of(operand(op, 3)), SHAPE(size_of(outliers, 0))) &&
          shapes_equal(shape_of(operand(op, 4)), SHAPE(dim_add_int(vectors, 1)))) ||
         invalid(op, "needs a step for each outlier, and a start for each vector and one more");
}

static bool verify_product(const Op *op) {
  Shape left = shape_of(operand(op, 0)), panels = shape_of(operand(op, 1));
  int rank = rank_of(result(op, 0));
  if (rank < 1 || left.rank < rank || panels.rank != left.rank - rank + 3)
    return invalid(op, "needs [rows..., groups, depth...] and [groups, panels, depth..., width]");
  if (op->dims.count % 2) return invalid(op, "needs a size after each position");
  FOR_EACH (d, op->dims)
    for (int axis = d_at % 2 ? 0 : left.rank; axis < MAX_RANK; axis++)
      if (dim_uses(d, dim_axis(op->ctx, axis))) return invalid(op, "cannot use $%d there", axis);
  const Dim *groups = left.at[rank - 1], *columns = size_of(result(op, 0), -1);
  Shape wanted = shape_join(SHAPE(groups, panels.at[1]), shape_slice(left, rank, left.rank));
  wanted.at[wanted.rank - 1] = dim_floordiv_int(wanted.at[wanted.rank - 1], packed_in_lane(op));
  shape_push(&wanted, panels.at[panels.rank - 1]);
  return check_multiplies(op) && check_operand(op, 1, wanted) &&
         check_panels(op, panels.at[1], dim_floordiv(columns, groups)) && check_outliers(op) &&
         check_result(op, shape_join(shape_slice(left, 0, rank - 1), SHAPE(columns)));
}

static bool check_rounded_planes(const Op *op, Shape planes) {
  const Dim *width = size_of(operand(op, 2), -1);
  const Dim *pairs = dim_exact_div(size_of(operand(op, 0), 3), dim_constant(op->ctx, 2));
  if (!pairs || element_of(operand(op, 0)) != F32)
    return invalid(op, "rounds only f32, with an even number of channels");
  Shape codes = shape_join(planes, SHAPE(pairs, dim_mul_int(width, 2)));
  return check_agrees(op, "operand", operand_type(op, 1), tensor_type(op->ctx, I16, codes)) &&
         check_operand(op, 2, shape_join(planes, SHAPE(dim_constant(op->ctx, 1), width)));
}

static bool verify_winograd(const Op *op) {
  const Value *x = operand(op, 0), *panels = operand(op, 1), *y = result(op, 0);
  int64_t tile = get_int(op, "tile");
  if (tile != 2 && tile != 4 && tile != 6) return invalid(op, "needs a {tile} of 2, 4 or 6");
  int64_t rows = has_attr(op, "one_row") ? 1 : tile + 2;
  bool is_exact = element_of(x) == I16 && tile == 2 && rows > 1;
  if (rank_of(x) != 4 || (element_of(x) != F32 && !is_exact))
    return invalid(op, "takes images of rank 4: f32, or i16 with a {tile} of 2");
  if (!check_multiplies(op) || !check_dim_count(op, 2)) return false;
  Shape planes = shape_of_ints(op->ctx, is_exact ? INTS(3, 3) : INTS(rows * (tile + 2)));
  planes = shape_join(SHAPE(size_of(panels, 0)), planes);
  Shape plane = SHAPE(dim_floordiv_int(size_of(x, 3), packed_in_lane(op)), size_of(panels, -1));
  return (op->operands.count > 2 ? check_rounded_planes(op, planes)
                                 : check_operand(op, 1, shape_join(planes, plane))) &&
         check_panels(op, size_of(panels, 0), size_of(y, 3)) &&
         check_result(op, SHAPE(size_of(x, 0), size_of(y, 1), size_of(y, 2), size_of(y, 3)));
}

// --- Regions

static bool verify_generate(const Op *op) {
  const Region *body = body_of(op);
  int rank = rank_of(result(op, 0));
  if (body->args.count != rank || count_symbols(body->args) != rank)
    return invalid(op, "needs an index argument for each of its %d axes", rank);
  const Op *end = check_terminator(body, OP_YIELD);
  if (!end || !check_dim_count(end, 0)) return false;
  if (end->operands.count != 1)
    return invalid(end, "needs one element, not %d", end->operands.count);
  return check_scalar(end, "element", operand_type(end, 0), element_of(result(op, 0)));
}

static bool verify_procedure(const Op *op) {
  const Region *body = body_of(op);
  int symbols = count_symbols(op->results);
  Values tensors = values_from(op->results, symbols);
  if (body->args.count != tensors.count)
    return invalid(op, "needs a buffer argument for each of its %d tensors", tensors.count);
  for (int k = 0; k < tensors.count; k++) {
    const Type *tensor = tensors.items[k]->type;
    if (!check_agrees(op, "argument", arg(body, k)->type,
                      buffer_type(op->ctx, tensor->element, tensor->shape)))
      return false;
  }
  const Op *end = check_terminator(body, OP_YIELD);
  Mapping mapping = {.ctx = op->ctx};
  return end && check_flow(end, "the symbols of the procedure", &mapping,
                           (Values){op->results.items, symbols, 0}, end->dims, end->operands);
}

static bool verify_in_place(const Op *op) {
  const Op *procedure = parent_op(op);
  if (procedure->kind != OP_PROCEDURE || body_of(procedure)->args.count != 1)
    return invalid(op, "belongs in a procedure that fills one tensor");
  if (!check_axis(op, get_int(op, "axis"))) return false;
  const Value *buffer = arg(body_of(procedure), 0);
  Shape shape = shape_of(buffer);
  int axis = (int)get_int(op, "axis");
  if (axis) shape.at[axis] = size_of(operand(op, 0), axis);
  return check_agrees(op, "operand", operand_type(op, 0),
                      tensor_type(op->ctx, element_of(buffer), shape)) &&
         check_scalar(op, "result", result_type(op, 0), BOOL);
}

static bool verify_kernel(const Op *op) {
  if (body_of(op)->args.count) return invalid(op, "takes no arguments");
  const Op *end = check_terminator(body_of(op), OP_YIELD);
  Mapping mapping = {.ctx = op->ctx};
  return end && check_flow(end, "the results of the kernel", &mapping, op->results, end->dims,
                           end->operands);
}

static bool check_tensors(const Op *op) {
  FOR_EACH (value, op->operands)
    if (!check_kind(op, "operand", value->type, TYPE_TENSOR)) return false;
  if (op->kind == OP_EXTRACT || op->kind == OP_IN_PLACE) return true;
  int symbols = op->info->results == ANY ? count_symbols(op->results) : 0;
  for (int k = symbols; k < op->results.count; k++)
    if (!check_kind(op, "result", result_type(op, k), TYPE_TENSOR)) return false;
  return true;
}

static Value *as_argument(Value *value) {
  if (!is_tensor(value->type)) return value;
  return value_create(buffer_type(value->type->ctx, element_of(value), shape_of(value)));
}

static bool verify_graph_call(const Op *op) {
  Arena *arena = op->ctx->arena;
  Values arguments = {0};
  FOR_EACH (value, op->operands) PUSH(arena, arguments, as_argument(value));
  FOR_EACH (value, op->results) PUSH(arena, arguments, as_argument(value));
  return check_call(op, arguments, NO_VALUES);
}

bool verify_graph_op(Op *op) {
  if (!check_tensors(op) || !check_precision(op)) return false;
  switch (op->kind) {
  case OP_GRAPH_CALL: return verify_graph_call(op);
  case OP_NODE: return true;
  case OP_DIMS: return verify_dims(op);
  case OP_VIEW: return verify_view(op);
  case OP_CONV: return verify_conv(op);
  case OP_PRODUCT: return verify_product(op);
  case OP_WINOGRAD: return verify_winograd(op);
  case OP_EXTRACT:
    return check_dim_count(op, rank_of(operand(op, 0))) &&
           check_scalar(op, "result", result_type(op, 0), element_of(operand(op, 0)));
  }
  if (!check_dim_count(op, 0)) return false;
  switch (op->kind) {
  case OP_DATA: return check_data(op);
  case OP_RESHAPE: return verify_reshape(op);
  case OP_CONCAT: return verify_concat(op);
  case OP_GENERATE: return verify_generate(op);
  case OP_PROCEDURE: return verify_procedure(op);
  case OP_IN_PLACE: return verify_in_place(op);
  case OP_REDUCE: return verify_reduce(op);
  case OP_SOFTMAX: return verify_softmax(op);
  case OP_MATMUL: return verify_matmul(op);
  case OP_FOREST: return verify_forest(op);
  case OP_COPY: return check_result(op, shape_of(operand(op, 0)));
  case OP_BLOCK_PRODUCT: return verify_block_product(op);
  case OP_KERNEL: return verify_kernel(op);
  default: return invalid(op, "has no rule in verify_graph.c");
  }
}
