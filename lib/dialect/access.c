#include "dialect/access.h"

bool is_plain_movement(const Op *op) {
  return op && (op->kind == OP_RESHAPE || (op->kind == OP_VIEW && !has_attr(op, "fill")));
}

// --- Positions

Index identity_index(Context *ctx, int rank) {
  Index index = {.rank = rank};
  for (int k = 0; k < rank; k++) index.at[k] = dim_axis(ctx, k);
  return index;
}

bool lies_inside_axis(const Value *tensor, Index position, int axis) {
  const Dim *at = position.at[axis];
  return dim_proves_nonnegative(at) && dim_proves_lt(at, size_of(tensor, axis));
}

bool lies_inside(const Value *tensor, Index position) {
  for (int axis = 0; axis < position.rank; axis++)
    if (!lies_inside_axis(tensor, position, axis)) return false;
  return true;
}

Index variable_index(Context *ctx, Shape shape) {
  Index index = {.rank = shape.rank};
  for (int k = 0; k < shape.rank; k++) {
    index.at[k] = dim_constant(ctx, 0);
    if (dim_is(shape.at[k], 1)) continue;
    Value *variable = value_create(scalar_type(ctx, INDEX));
    variable->lower = index.at[k];
    variable->upper = dim_add_int(shape.at[k], -1);
    index.at[k] = dim_symbol(variable);
  }
  return index;
}

static const Dim *variable_to_axis(const Atom *leaf, void *data) {
  const Index *variables = data;
  for (int k = 0; k < variables->rank; k++)
    if (dim_as_atom(variables->at[k]) == leaf) return dim_axis(variables->at[k]->ctx, k);
  return NULL;
}

Index index_of_axes(Index index, Index variables) {
  return shape_replace(index, variable_to_axis, &variables);
}

static const Dim *axis_to_position(const Atom *leaf, void *data) {
  const Index *position = data;
  return leaf->kind == ATOM_AXIS && leaf->axis < position->rank ? position->at[leaf->axis] : NULL;
}

Index index_at(Index index, Index position) {
  index = shape_replace(index, axis_to_position, &position);
  for (int k = 0; k < index.rank; k++) index.at[k] = dim_recombine(index.at[k]);
  return index;
}

bool is_linear_in(Index index, Index variables) {
  for (int k = 0; k < index.rank; k++)
    for (int v = 0; v < variables.rank; v++)
      if (!dim_is_constant(variables.at[v]) && !dim_slope(index.at[k], variables.at[v]))
        return false;
  return true;
}

/// Finds the shortest runs of axes that end before `*i` and `*j` and have the same size.
static void find_group(Context *ctx, Shape from, Shape to, int *i, int *j) {
  for (int begin = *i - 1; begin > 0; begin--) {
    const Dim *size = shape_product(ctx, shape_slice(from, begin, *i));
    for (int other = *j; other >= 0; other--) {
      if (shape_product(ctx, shape_slice(to, other, *j)) != size) continue;
      *i = begin;
      *j = other;
      return;
    }
  }
  *i = *j = 0;
}

Index reshape_index(Context *ctx, Index position, Shape from, Shape to) {
  // Axes that the reshape does not mix are kept apart, which spares the algebra most proofs.
  Index moved = {0};
  for (int i = from.rank, j = to.rank; i > 0 || j > 0;) {
    int from_end = i, to_end = j;
    find_group(ctx, from, to, &i, &j);
    const Dim *offset = linear_offset(ctx, shape_slice(position, i, from_end),
                                      dense_strides(ctx, shape_slice(from, i, from_end)));
    moved = shape_join(unravel_offset(offset, shape_slice(to, j, to_end)), moved);
  }
  return moved;
}

Index source_index(const Op *movement, Index position) {
  if (movement->kind == OP_VIEW) return index_at(shape_of_dims(movement->dims), position);
  return reshape_index(movement->ctx, position, shape_of(result(movement, 0)),
                       shape_of(operand(movement, 0)));
}

bool forward_index(const Op *movement, Index position, Index *moved) {
  Shape from = shape_of(operand(movement, 0)), to = shape_of(result(movement, 0));
  if (movement->kind == OP_RESHAPE) {
    *moved = reshape_index(movement->ctx, position, from, to);
    return true;
  }
  if (!is_plain_movement(movement)) return false;
  // Each axis of the operand must be split, without gaps, into axes of the view.
  Context *ctx = movement->ctx;
  *moved = (Index){.rank = to.rank};
  for (int source = 0; source < from.rank; source++) {
    const Dim *rest = movement->dims.items[source], *stride = dim_constant(ctx, 1);
    while (!dim_is(rest, 0)) {
      int k = 0;
      while (k < to.rank && (moved->at[k] || dim_slope(rest, dim_axis(ctx, k)) != stride)) k++;
      if (k == to.rank) return false;
      rest = dim_sub(rest, dim_mul(stride, dim_axis(ctx, k)));
      moved->at[k] = dim_floordiv(position.at[source], stride);
      if (!dim_is(rest, 0)) moved->at[k] = dim_mod(moved->at[k], to.at[k]);
      stride = dim_mul(stride, to.at[k]);
    }
    if (stride != from.at[source]) return false;
  }
  for (int k = 0; k < to.rank; k++) {
    if (!moved->at[k] && !dim_is(to.at[k], 1)) return false;
    if (!moved->at[k]) moved->at[k] = dim_constant(ctx, 0);
  }
  return true;
}

// --- Chains

Access trace_access(Value *tensor, Index position) {
  for (; is_plain_movement(tensor->op); tensor = operand(tensor->op, 0))
    position = source_index(tensor->op, position);
  return (Access){tensor, position};
}

Value *source_tensor(Value *tensor) {
  while (is_plain_movement(tensor->op)) tensor = operand(tensor->op, 0);
  return tensor;
}

Value *moved_like(Builder *b, const Value *tensor, Value *source) {
  const Op *op = tensor->op;
  if (!is_plain_movement(op)) return source;
  Value *inner = moved_like(b, operand(op, 0), source);
  if (op->kind == OP_VIEW) return view(b, inner, shape_of(tensor), shape_of_dims(op->dims));
  return emit_value(b, OP_RESHAPE, VALUES(inner), NO_DIMS,
                    type_with_element(tensor->type, element_of(inner)));
}

static Shape strides_of_source(const Value *source) {
  if (defined_by(source, OP_READ)) return operand(source->op, 0)->type->strides;
  return dense_strides(source->type->ctx, shape_of(source));
}

Layout layout_of(Value *tensor) {
  Context *ctx = tensor->type->ctx;
  Index variables = variable_index(ctx, shape_of(tensor));
  Access access = trace_access(tensor, variables);
  Layout layout = {.source = access.tensor, .strides = variables};
  const Dim *rest = linear_offset(ctx, access.position, strides_of_source(access.tensor));
  for (int k = 0; k < variables.rank; k++) {
    if (dim_is_constant(variables.at[k])) continue;
    const Dim *stride = dim_slope(rest, variables.at[k]);
    for (int later = k + 1; stride && later < variables.rank; later++)
      if (!dim_is_constant(variables.at[later]) && dim_uses(stride, variables.at[later]))
        stride = NULL;
    if (!stride) return layout;
    layout.strides.at[k] = stride;
    rest = dim_sub(rest, dim_mul(stride, variables.at[k]));
  }
  layout.offset = rest;
  return layout;
}

bool is_reshape_of_source(Value *tensor) {
  Context *ctx = tensor->type->ctx;
  while (defined_by(tensor, OP_RESHAPE)) tensor = operand(tensor->op, 0);
  if (!is_plain_movement(tensor->op)) return true;
  return shape_product(ctx, shape_of(tensor)) ==
             shape_product(ctx, shape_of(source_tensor(tensor))) &&
         is_contiguous(tensor);
}

bool is_contiguous(Value *tensor) {
  while (defined_by(tensor, OP_RESHAPE)) tensor = operand(tensor->op, 0);
  if (!is_plain_movement(tensor->op)) return true;
  Context *ctx = tensor->type->ctx;
  Layout layout = layout_of(tensor);
  return layout.offset &&
         is_dense(strided_buffer_type(ctx, element_of(tensor), shape_of(tensor), layout.strides));
}

// --- Orders

/// Where an axis of a view lies in its operand. Smaller keys are further out.
typedef struct AxisKey {
  int source_axis; // -1 if it is not used
  const Dim *step;
  int first_axis; // the same, unless it is spread over several, as by a pixel shuffle
} AxisKey;

static AxisKey key_of(const Op *view_op, int axis) {
  const Dim *leaf = dim_axis(view_op->ctx, axis);
  AxisKey key = {-1, NULL, -1};
  FOR_EACH (position, view_op->dims)
    if (dim_uses(position, leaf))
      key = (AxisKey){position_at, dim_slope(position, leaf),
                      key.first_axis < 0 ? position_at : key.first_axis};
  return key;
}

static bool lies_outside(AxisKey a, AxisKey b) {
  if (a.source_axis != b.source_axis) return a.source_axis < b.source_axis;
  if (!a.step || !b.step) return a.first_axis < b.first_axis;
  return a.step != b.step && dim_exact_div(a.step, b.step);
}

bool storage_order(const Value *tensor, Ints *order) {
  int rank = rank_of(tensor);
  *order = (Ints){NEW_ARRAY(tensor->type->ctx->arena, int64_t, rank), rank, rank};
  for (int k = 0; k < rank; k++) order->items[k] = k;
  const Op *op = defined_by(tensor, OP_VIEW);
  if (!op) return !defined_by(tensor, OP_CONSTANT);

  Ints inner; // views that divide do not compose, so the operand may have an order of its own
  storage_order(operand(op, 0), &inner);
  Ints depths = inverse_order(op->ctx, inner);

  // Axes of size 1 stay where they are, and the others are sorted around them.
  AxisKey keys[MAX_RANK];
  int places[MAX_RANK], sorted[MAX_RANK], count = 0;
  for (int axis = 0; axis < rank; axis++) {
    if (dim_is(size_of(tensor, axis), 1)) continue;
    keys[axis] = key_of(op, axis);
    if (keys[axis].source_axis < 0) return false;
    keys[axis].source_axis = (int)depths.items[keys[axis].source_axis];
    keys[axis].first_axis = (int)depths.items[keys[axis].first_axis];
    int at = count;
    for (; at > 0 && lies_outside(keys[axis], keys[sorted[at - 1]]); at--)
      sorted[at] = sorted[at - 1];
    sorted[at] = places[count++] = axis;
  }
  for (int k = 0; k < count; k++) order->items[places[k]] = sorted[k];
  return true;
}

Ints inverse_order(Context *ctx, Ints order) {
  Ints inverse = {NEW_ARRAY(ctx->arena, int64_t, order.count), order.count, order.count};
  for (int k = 0; k < order.count; k++) inverse.items[order.items[k]] = k;
  return inverse;
}

bool is_identity_order(Ints order) {
  for (int k = 0; k < order.count; k++)
    if (order.items[k] != k) return false;
  return true;
}

bool may_repeat(const Op *movement) {
  Index moved;
  const Value *source = operand(movement, 0), *tensor = result(movement, 0);
  if (forward_index(movement, variable_index(movement->ctx, shape_of(source)), &moved))
    return false;
  bool taken[MAX_RANK] = {0};
  for (int axis = 0; axis < rank_of(tensor); axis++) {
    if (dim_is(size_of(tensor, axis), 1)) continue;
    AxisKey key = key_of(movement, axis);
    if (!key.step || !dim_is_constant(key.step) || taken[key.source_axis]) return true;
    taken[key.source_axis] = true;
  }
  return false;
}
