#include "passes/schedule/unfold.h"

#include "dialect/target.h"
#include "passes/analysis/domain.h"
#include "passes/schedule/operands.h"

enum { TURNED_BLOCK = 16 };

static Unfolded unfold_matmul(Builder *b, const Op *op) {
  const Dim *one = number(b, 1);
  Value *left = as_left_side(b, op, operand(op, 0)), *right = operand(op, 1);
  left = view(b, left, SHAPE(size_of(left, 0), one, size_of(left, 1)),
              SHAPE(dim_axis(b->ctx, 0), dim_axis(b->ctx, 2)));
  return (Unfolded){left, .right = broadcast_to(b, right, shape_join(SHAPE(one), shape_of(right)))};
}

static bool pads_with_zeros(const Op *op) {
  Element element = element_of(operand(op, 0));
  Scalar fill = get_scalar(op, "fill", element);
  return is_float(element) ? fill.real == 0 : fill.integer == 0;
}

/// Whether enough taps along the axis may land on zeros, for a whole tile at once, to leave them
/// out.
static bool is_worth_skipping(const Op *op, int axis) {
  enum { SHALLOWEST = 16, RARELY = 32 };
  const Value *weights = operand(op, 1);
  const Dim *taps = size_of(weights, axis);
  int64_t dilation = get_ints(op, "dilations").items[axis];
  if (!dim_is_constant(taps) || taps->constant < 2 ||
      size_of(weights, -2)->range.low < SHALLOWEST || !pads_with_zeros(op) ||
      (axis == op->dims.count - 1 && dilation < 4))
    return false;
  return size_of(result(op, 0), axis + 1)->range.low / RARELY < op->dims.items[axis]->range.high;
}

static Value *padded(Builder *b, const Op *op, Value *x) {
  Shape shape = shape_of(x);
  Index source = identity_index(b->ctx, shape.rank);
  for (int k = 0; k < op->dims.count; k++) {
    const Dim *last = tap_position(op, k, dim_add_int(size_of(result(op, 0), k + 1), -1),
                                   dim_add_int(size_of(operand(op, 1), k), -1));
    shape.at[k + 1] = dim_add_int(dim_add(last, op->dims.items[k]), 1);
    source.at[k + 1] = dim_sub(source.at[k + 1], op->dims.items[k]);
  }
  return view_filled(b, x, shape, source, get_scalar(op, "fill", element_of(x)));
}

Value *padded_input(Builder *b, const Op *op) { return padded(b, op, operand(op, 0)); }

static bool has_order_of_planes(const Value *x) {
  Ints order;
  return storage_order(x, &order) && order.items[order.count - 1] != order.count - 1;
}

static Value *stored_in_planes(Builder *b, Value *x) {
  if (layout_of(x).offset && !is_recomputed(source_tensor(x)->op)) return x;
  return move_axis(b, copy_tensor(b, move_axis(b, x, rank_of(x) - 1, 1)), 1, rank_of(x) - 1);
}

/// The padded input. A lane packs narrow channels, and the loop that is innermost takes all of its
/// steps, so both want planes turned. That is done apart from the padding, to stay in vectors.
static Value *laid_out_input(Builder *b, const Op *op) {
  Value *x = operand(op, 0);
  int space = op->dims.count;
  bool is_narrow = element_of(x) != element_of(result(op, 0));
  if (!space || !has_order_of_planes(x) || (!is_narrow && !is_worth_skipping(op, space - 1)))
    return padded(b, op, x);
  if (size_of(x, -1)->range.high >= TURNED_BLOCK) return padded(b, op, with_dense_channels(b, x));
  // So few channels would fill no vector, but a row of pixels does.
  x = stored_in_planes(b, padded(b, op, stored_in_planes(b, x)));
  Shape shape = shape_of(x), rows = shape_slice(shape, 0, space + 1);
  rows.at[space] = dim_mul(shape.at[space], shape.at[space + 1]);
  return reshape(b, copy_tensor(b, reshape(b, x, rows)), shape);
}

static Unfolded unfold_conv(Builder *b, const Op *op) {
  Value *weights = operand(op, 1), *y = result(op, 0);
  int space = op->dims.count, group_axis = space + 1;
  const Dim *groups = number(b, get_int(op, "groups"));
  Shape depth = shape_slice(shape_of(weights), 0, space + 1);

  Index source = SHAPE(dim_axis(b->ctx, 0));
  Dims padding = {0};
  for (int k = 0; k < space; k++) {
    const Dim *at =
        tap_position(op, k, dim_axis(b->ctx, k + 1), dim_axis(b->ctx, group_axis + 1 + k));
    shape_push(&source, dim_add(at, op->dims.items[k]));
    if (!is_worth_skipping(op, k)) continue;
    PUSH(b->ctx->arena, padding, at);
    PUSH(b->ctx->arena, padding, size_of(operand(op, 0), k + 1));
  }
  shape_push(&source, dim_add(dim_mul(dim_axis(b->ctx, group_axis), depth.at[space]),
                              dim_axis(b->ctx, group_axis + 1 + space)));
  Shape windows =
      shape_join(shape_slice(shape_of(y), 0, space + 1), shape_join(SHAPE(groups), depth));
  Value *x = laid_out_input(b, op);
  Value *left = view(b, as_left_side(b, op, x), windows, source);

  const Dim *filters = dim_floordiv(size_of(y, -1), groups);
  source = shape_slice(identity_index(b->ctx, space + 3), 1, space + 3);
  source.at[space + 1] = dim_add(source.at[space + 1], dim_mul(dim_axis(b->ctx, 0), filters));
  Value *right =
      view(b, weights, shape_join(shape_join(SHAPE(groups), depth), SHAPE(filters)), source);
  return (Unfolded){left, .right = right, .padding = padding};
}

/// Orders the depth axes, which start at `first` in the left side, by falling stride.
static Ints depth_order(const Op *module, Value *left, int first) {
  Shape strides = layout_of(left).strides;
  Ints order = {0};
  for (int axis = first; axis < strides.rank; axis++) {
    PUSH(module->ctx->arena, order, 0);
    int at = order.count - 1;
    int64_t stride = typical_size(module, strides.at[axis]);
    for (; at && typical_size(module, strides.at[first + order.items[at - 1]]) < stride; at--)
      order.items[at] = order.items[at - 1];
    order.items[at] = axis - first;
  }
  return order;
}

static Value *reorder_from(Builder *b, Value *x, int first, Ints order) {
  int64_t axes[MAX_RANK];
  for (int k = 0; k < rank_of(x); k++)
    axes[k] = k >= first && k < first + order.count ? first + order.items[k - first] : k;
  return transpose(b, x, (Ints){axes, rank_of(x), 0});
}

/// How many of the rows, which are the first `rank` axes, lie an even stride apart.
static const Dim *line_length(Value *left, int rank) {
  Shape strides = layout_of(left).strides;
  const Dim *length = dim_constant(left->type->ctx, 1), *stride = NULL;
  for (int axis = rank - 1; axis >= 0; axis--) {
    if (dim_is(size_of(left, axis), 1)) continue;
    if (!stride) stride = strides.at[axis];
    if (strides.at[axis] != dim_mul(stride, length)) break;
    length = dim_mul(length, size_of(left, axis));
  }
  return length;
}

Unfolded unfold_product(Builder *b, const Op *module, const Op *op) {
  Unfolded u = op->kind == OP_MATMUL ? unfold_matmul(b, op) : unfold_conv(b, op);
  int first = rank_of(result(op, 0));
  u.left = addressable(b, u.left);
  Ints order = depth_order(module, u.left, first);
  u.left = reorder_from(b, u.left, first, order);
  u.right = reorder_from(b, u.right, 1, order);
  Index moved = identity_index(b->ctx, rank_of(u.left));
  FOR_EACH (axis, order) moved.at[first + axis] = dim_axis(b->ctx, first + axis_at);
  FOR_EACH (d, u.padding) u.padding.items[d_at] = index_at(SHAPE(d), moved).at[0];
  u.line_length = line_length(u.left, first - 1);
  return u;
}
