// Operators that read a shape, or give the same elements another.
#include "frontends/onnx/node.h"
#include "support/integer.h"

static int clamped_axis(int64_t axis, int rank) {
  return (int)(axis < 0 ? max_int(axis + rank, 0) : min_int(axis, rank));
}

static Value *import_shape(Node *node) {
  Builder *b = node->b;
  Shape shape = shape_of(input(node, 0));
  int start = clamped_axis(int_attribute(node, "start", 0), shape.rank);
  int end = clamped_axis(int_attribute(node, "end", shape.rank), shape.rank);
  Dims sizes = dims_of_shape(b->ctx, shape_slice(shape, start, (int)max_int(start, end)));
  return tensor_of_dims(b, I64, SHAPE(number(b, sizes.count)), sizes);
}

static Value *import_size(Node *node) {
  const Dim *count = shape_product(node->b->ctx, shape_of(input(node, 0)));
  return tensor_of_dims(node->b, I64, NO_SHAPE, DIMS(count));
}

// --- Reshape

/// An entry of 0 stands for `own`, the input's size. An expression of sizes is taken at its word,
/// which keeps the result's type plain, and a check covers the case where that is wrong.
static const Dim *with_zero_copied(Builder *b, const Dim *entry, const Dim *own) {
  if (dim_is_constant(entry) || is_from_data(entry))
    return dim_select(dim_equals(entry, number(b, 0)), own, entry);
  if (entry == own || dim_exact_div(own, entry)) return entry;
  Value *is_zero = holds_equal(b, entry, number(b, 0));
  require(b, either(b, unary(b, OP_NOT, is_zero), holds_equal(b, own, number(b, 0))),
          "a computed entry of its shape is 0, which would stand for the input's size, {}",
          DIMS(own));
  return entry;
}

/// The size that -1 stands for, given the other sizes and 1 in its place. Sizes that both shapes
/// have along one axis cancel first, so that an empty batch leaves it defined.
static const Dim *remaining_size(Builder *b, Shape from, Shape to) {
  for (int k = 0; k < from.rank && k < to.rank; k++)
    if (from.at[k] == to.at[k]) from.at[k] = to.at[k] = number(b, 1);
  const Dim *total = shape_product(b->ctx, from), *known = shape_product(b->ctx, to);
  const Dim *exact = dim_exact_div(total, known);
  return as_size(b, exact ? exact : dim_floordiv(total, dim_max_int(known, 1)));
}

static Value *import_reshape(Node *node) {
  Builder *b = node->b;
  Value *x = input(node, 0);
  Shape shape = shape_argument(node, 1, "shape"), is_open = shape;
  const Dim *open_count = number(b, 0);
  for (int k = 0; k < shape.rank; k++) {
    const Dim *entry = shape.at[k];
    require(b, holds_le(b, number(b, -1), entry), "its shape has the entry {}", DIMS(entry));
    is_open.at[k] = dim_sub(number(b, 1), dim_step(entry));
    open_count = dim_add(open_count, is_open.at[k]);
    if (!int_attribute(node, "allowzero", 0) && k < rank_of(x))
      entry = with_zero_copied(b, entry, size_of(x, k));
    shape.at[k] = as_size(b, dim_select(is_open.at[k], number(b, 1), entry));
  }
  require(b, holds_le(b, open_count, number(b, 1)), "its shape has {} entries of -1",
          DIMS(open_count));
  const Dim *rest = remaining_size(b, shape_of(x), shape);
  for (int k = 0; k < shape.rank; k++)
    shape.at[k] = as_size(b, dim_select(is_open.at[k], rest, shape.at[k]));
  return reshape(b, x, shape);
}

static Value *import_flatten(Node *node) {
  Value *x = input(node, 0);
  int rank = rank_of(x);
  int axis = int_attribute(node, "axis", 1) == rank ? rank : axis_attribute(node, 1, rank);
  return reshape(node->b, x, SHAPE(size_between(x, 0, axis), size_between(x, axis, rank)));
}

// --- Axes of size 1

static Dims axes_of_size_one(Node *node, const Value *x) {
  Dims axes = {0};
  for (int k = 0; k < rank_of(x); k++)
    if (has_size_one(node, x, k)) PUSH(node->b->ctx->arena, axes, number(node->b, k));
  return axes;
}

static Value *import_squeeze(Node *node) {
  Builder *b = node->b;
  Value *x = input(node, 0);
  Dims axes = list_argument(node, 1, "axes");
  if (!axes.count) axes = axes_of_size_one(node, x);
  Shape flags = axis_flags(node, axes, rank_of(x));
  for (int k = 0; k < flags.rank; k++)
    require(b, holds_equal(b, dim_select(flags.at[k], size_of(x, k), number(b, 1)), number(b, 1)),
            "axis {} has size {}, so it cannot be removed", DIMS(number(b, k), size_of(x, k)));
  if (has_failed(node)) return x;
  return reshape(b, x, without_flagged(b, shape_of(x), flags, axes.count));
}

static Value *import_unsqueeze(Node *node) {
  Builder *b = node->b;
  Value *x = input(node, 0);
  Dims axes = dims_of_shape(b->ctx, shape_argument(node, 1, "axes"));
  Shape shape = repeated(number(b, 1), rank_of(x) + axes.count);
  Shape flags = axis_flags(node, axes, shape.rank);
  const Dim *source = number(b, 0); // the axis of x that comes next
  for (int k = 0; k < shape.rank; k++) {
    const Dim *size = number(b, 1);
    for (int j = (int)max_int(k - axes.count, 0); j <= k && j < rank_of(x); j++)
      size = as_size(b, dim_select(dim_equals(source, number(b, j)), size_of(x, j), size));
    shape.at[k] = as_size(b, dim_select(flags.at[k], number(b, 1), size));
    source = dim_add_int(dim_sub(source, flags.at[k]), 1);
  }
  return reshape(b, x, shape);
}

const Operator shape_operators[] = {
    OPERATOR("Flatten", 1, 1, import_flatten),
    OPERATOR("Reshape", 1, 2, import_reshape),
    OPERATOR("Shape", 1, 1, import_shape),
    OPERATOR("Size", 1, 1, import_size),
    OPERATOR("Squeeze", 1, 2, import_squeeze),
    OPERATOR("Unsqueeze", 1, 2, import_unsqueeze),
    {0},
};
