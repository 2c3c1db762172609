// Operators that rearrange, repeat, join or part tensors. All but Concat are views.
#include <inttypes.h>

#include "frontends/onnx/node.h"

static Value *import_transpose(Node *node) {
  Value *x = input(node, 0);
  int rank = rank_of(x);
  Ints order = ints_attribute(node, "perm");
  if (!order.count)
    for (int k = rank; k-- > 0;) PUSH(node->b->ctx->arena, order, k);
  if (order.count != rank)
    return reject(node, "its perm has %d entries for %d dimensions", order.count, rank);
  bool is_taken[MAX_RANK] = {0};
  FOR_EACH (entry, order) {
    int axis = checked_axis(node, entry, rank);
    if (is_taken[axis]) reject(node, "its perm lists axis %d twice", axis);
    is_taken[axis] = true;
    order.items[entry_at] = axis;
  }
  return transpose(node->b, x, order);
}

static Value *import_expand(Node *node) {
  Builder *b = node->b;
  Shape shape = shape_argument(node, 1, "shape");
  for (int k = 0; k < shape.rank; k++) shape.at[k] = checked_size(b, shape.at[k]);
  return broadcast_to(b, input(node, 0), broadcast_shapes(b, shape, shape_of(input(node, 0))));
}

/// Opset 1 repeats along one axis, and gives the count and the axis in the type of the data.
static Shape tile_counts(Node *node, int rank) {
  Builder *b = node->b;
  if (node->opset >= 6) return shape_argument(node, 1, "repeats");
  const Dim *count = bind(b, cast(b, scalar_input(node, 1), I64));
  const Dim *axis = bind(b, cast(b, scalar_input(node, 2), I64));
  axis_flags(node, DIMS(axis), rank);
  return spread_over_axes(node, DIMS(axis), DIMS(count), repeated(number(b, 1), rank));
}

static Value *import_tile(Node *node) {
  Builder *b = node->b;
  Value *x = input(node, 0);
  Shape counts = tile_counts(node, rank_of(x)), shape = shape_of(x);
  if (counts.rank != shape.rank)
    return reject(node, "it has %d repeats for %d dimensions", counts.rank, shape.rank);
  Index source = identity_index(b->ctx, shape.rank);
  for (int k = 0; k < shape.rank; k++) {
    source.at[k] = dim_mod(source.at[k], shape.at[k]);
    shape.at[k] = dim_mul(shape.at[k], checked_size(b, counts.at[k]));
  }
  return view(b, x, shape, source);
}

static Value *import_concat(Node *node) {
  if (node->opset >= 4) required_attribute(node, "axis");
  int axis = axis_attribute(node, 1, rank_of(input(node, 0)));
  return concat(node->b, inputs_from(node, 0), axis);
}

/// From opset 18 on, the last parts may be smaller.
static Dims equal_parts(Node *node, const Dim *total) {
  Builder *b = node->b;
  int count = node->outputs.count;
  Dims sizes = {0};
  if (int_attribute(node, "num_outputs", count) != count)
    reject(node, "it has %d outputs, but its num_outputs is %" PRId64, count,
           int_attribute(node, "num_outputs", count));
  if (!count) return sizes;
  const Dim *each = dim_ceildiv_int(total, count);
  bool is_even = !has_attribute(node, "num_outputs");
  if (is_even)
    require(b, holds_equal(b, dim_mod_int(total, count), number(b, 0)),
            "a size of {} cannot be split into {} equal parts", DIMS(total, number(b, count)));
  for (int k = 0; k < count; k++) {
    const Dim *left = dim_max_int(dim_sub(total, dim_mul_int(each, k)), 0);
    PUSH(b->ctx->arena, sizes, is_even || !k ? each : dim_min(each, left));
  }
  return sizes;
}

static Value *import_split(Node *node) {
  Builder *b = node->b;
  Value *x = input(node, 0);
  int axis = axis_attribute(node, 0, rank_of(x));
  const Dim *total = size_of(x, axis), *start = number(b, 0);
  Dims sizes = list_argument_up_to(node, 1, "split", node->outputs.count);
  bool is_listed = sizes.count;
  if (!is_listed) sizes = equal_parts(node, total);
  if (sizes.count != node->outputs.count)
    return reject(node, "it lists %d sizes for %d outputs", sizes.count, node->outputs.count);
  const Dim *sum = number(b, 0);
  for (int k = 0; k < sizes.count && is_listed; k++) {
    require(b, holds_within(b, sizes.items[k], dim_add_int(total, 1)),
            "a part of size {} cannot be cut from a size of {}", DIMS(sizes.items[k], total));
    sizes.items[k] = as_size(b, sizes.items[k]);
    sum = dim_add(sum, sizes.items[k]);
  }
  if (is_listed) require_equal(b, sum, total, "the parts add up to {}, but the input's size is {}");
  FOR_EACH (size, sizes) {
    set_output(node, size_at, slice(b, x, axis, start, size));
    start = dim_add(start, size);
  }
  return NULL;
}

// --- Between channels and blocks of pixels

static int64_t block_size(Node *node) {
  int64_t size = required_int_attribute(node, "blocksize");
  if (size >= 1 && size <= INT32_MAX) return size;
  reject(node, "its blocksize is %" PRId64, size);
  return 1;
}

/// Requires the size to be a multiple.
static const Dim *divided(Builder *b, const Dim *size, int64_t divisor) {
  require(b, holds_equal(b, dim_mod_int(size, divisor), number(b, 0)),
          "a size of {} is no multiple of {}", DIMS(size, number(b, divisor)));
  return dim_floordiv_int(size, divisor);
}

static Value *import_depth_to_space(Node *node) {
  Builder *b = node->b;
  Value *x = input_of_rank(node, 0, 4);
  int64_t block = block_size(node);
  const Dim *n = size_of(x, 0), *c = divided(b, size_of(x, 1), block * block);
  const Dim *h = size_of(x, 2), *w = size_of(x, 3), *side = number(b, block);
  if (choice_attribute(node, "mode", CHOICES("DCR", "CRD")))
    x = transpose(b, reshape(b, x, SHAPE(n, c, side, side, h, w)), INTS(0, 1, 4, 2, 5, 3));
  else
    x = transpose(b, reshape(b, x, SHAPE(n, side, side, c, h, w)), INTS(0, 3, 4, 1, 5, 2));
  return reshape(b, x, SHAPE(n, c, dim_mul(h, side), dim_mul(w, side)));
}

static Value *import_space_to_depth(Node *node) {
  Builder *b = node->b;
  Value *x = input_of_rank(node, 0, 4);
  int64_t block = block_size(node);
  const Dim *n = size_of(x, 0), *c = size_of(x, 1), *side = number(b, block);
  const Dim *h = divided(b, size_of(x, 2), block);
  const Dim *w = divided(b, size_of(x, 3), block);
  bool channels_lead = choice_attribute(node, "mode", CHOICES("DCR", "CRD"));
  x = transpose(b, reshape(b, x, SHAPE(n, c, h, side, w, side)),
                channels_lead ? INTS(0, 1, 3, 5, 2, 4) : INTS(0, 3, 5, 1, 2, 4));
  return reshape(b, x, SHAPE(n, dim_mul_int(c, block * block), h, w));
}

const Operator movement_operators[] = {
    OPERATOR("Concat", 1, ANY, import_concat),
    OPERATOR("DepthToSpace", 1, 1, import_depth_to_space),
    OPERATOR("Expand", 2, 2, import_expand),
    OPERATOR("SpaceToDepth", 1, 1, import_space_to_depth),
    OPERATOR("Split", 1, 2, import_split),
    OPERATOR("Tile", 2, 3, import_tile),
    OPERATOR("Transpose", 1, 1, import_transpose),
    {0},
};
