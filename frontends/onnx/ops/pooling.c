// Pools: each is a reduction over a view of its windows.
#include "frontends/onnx/ops/window.h"

static Sliding read_pool(Node *node, const Value *x) {
  return read_sliding(node, space_of(x), kernel_attribute(node, rank_of(x) - 2));
}

/// [n, c, result..., kernel...] to [n, c, result..., 1...]
static Value *reduce_windows(Builder *b, OpKind combiner, Value *windows) {
  return reduce(b, combiner, windows, axes_between(b, rank_of(windows) / 2 + 1, rank_of(windows)));
}

static Value *without_taps(Builder *b, Value *x) {
  int rank = rank_of(x) / 2 + 1;
  if (b->ctx->failed) return x;
  return view(b, x, shape_slice(shape_of(x), 0, rank),
              shape_join(identity_index(b->ctx, rank), repeated(number(b, 0), rank - 2)));
}

static Value *pool(Builder *b, OpKind combiner, Value *x, const Sliding *sliding) {
  Value *windows = windows_of(b, x, sliding, identity_of(combiner, element_of(x)));
  return without_taps(b, reduce_windows(b, combiner, windows));
}

// --- Maxima

/// Turns offsets into x into those it would have if its spatial axes were reversed.
static Value *column_major(Builder *b, Value *offsets, const Value *x) {
  Generate g = begin_generate(b, I64, shape_of(offsets));
  Index at = unravel_offset(bind(b, extract(b, offsets, g.index)), shape_of(x));
  const Dim *offset = dim_add(dim_mul(at.at[0], size_of(x, 1)), at.at[1]);
  for (int k = rank_of(x) - 1; k >= 2; k--)
    offset = dim_add(dim_mul(offset, size_of(x, k)), at.at[k]);
  return end_generate(b, g, dim_value(b, offset, I64));
}

/// The offset into x of each window's first maximum.
static Value *offsets_of_maxima(Builder *b, Value *x, const Sliding *sliding, Value *windows,
                                Value *maxima) {
  Generate g = begin_generate(b, I64, shape_of(x));
  const Dim *offset = linear_offset(b->ctx, g.index, dense_strides(b->ctx, shape_of(x)));
  Value *offsets = end_generate(b, g, dim_value(b, offset, I64));
  offsets = windows_of(b, offsets, sliding, scalar_highest(I64));
  Value *is_maximum = either(b, equal(b, windows, maxima), is_nan(b, windows));
  offsets = where(b, is_maximum, offsets, constant(b, offsets->type, scalar_highest(I64)));
  return without_taps(b, reduce_windows(b, OP_MIN, offsets));
}

static Value *max_pool(Node *node, Value *x) {
  Builder *b = node->b;
  Sliding sliding = read_pool(node, x);
  Value *windows = windows_of(b, x, &sliding, scalar_lowest(element_of(x)));
  Value *maxima = reduce_windows(b, OP_MAX, windows);
  if (wants_output(node, 1)) {
    Value *offsets = offsets_of_maxima(b, x, &sliding, windows, maxima);
    if (int_attribute(node, "storage_order", 0) && !has_failed(node))
      offsets = column_major(b, offsets, x);
    set_output(node, 1, offsets);
  }
  return without_taps(b, maxima);
}

static Value *import_max_pool(Node *node) { return max_pool(node, image_input(node, 0)); }

static Value *import_max_pool_channels_last(Node *node) {
  return channels_last(node->b, max_pool(node, channels_first(node->b, image_input(node, 0))));
}

/// Zeros of this shape, but for the values at these offsets.
static Value *scatter_into_zeros(Builder *b, Value *values, Value *offsets, Shape shape) {
  const Dim *size = shape_product(b->ctx, shape);
  Procedure p = begin_procedure(b, TYPES(tensor_type(b->ctx, element_of(values), SHAPE(size))));
  For clear = begin_count(b, LOOP_INDEPENDENT, size);
  store(b, scalar(b, element_of(values), 0), p.buffers.items[0], SHAPE(clear.i));
  end_for(b, clear, NO_VALUES);
  Nest nest = begin_nest(b, LOOP_SERIAL, shape_of(values), NO_VALUES);
  const Dim *offset = bind(b, extract(b, offsets, nest.index));
  require(b, holds_within(b, offset, size), "index {} is out of range for {} elements",
          DIMS(offset, size));
  store(b, extract(b, values, nest.index), p.buffers.items[0], SHAPE(offset));
  end_nest(b, &nest, NO_VALUES);
  return reshape(b, end_procedure(b, &p, NO_DIMS, NO_DIMS).items[0], shape);
}

/// The indices count in the result, whose shape is given, or else follows from the attributes.
static Value *import_max_unpool(Node *node) {
  Builder *b = node->b;
  Value *x = image_input(node, 0);
  Value *offsets = with_shape(b, index_input(node, 1), shape_of(x), "the index tensor");
  Sliding s = read_steps(node, kernel_attribute(node, rank_of(x) - 2));
  Shape shape = shape_of(x);
  for (int k = 0; k < s.kernel.rank; k++) {
    const Dim *end = window_position(&s, k, dim_add_int(shape.at[2 + k], -1), s.kernel.at[k]);
    shape.at[2 + k] = dim_sub(end, s.pad_after.at[k]);
  }
  if (has_input(node, 2)) shape = shape_argument(node, 2, "output_shape");
  if (shape.rank != rank_of(x))
    return reject(node, "its output_shape has %d entries for %d axes", shape.rank, rank_of(x));
  for (int k = 0; k < shape.rank; k++) shape.at[k] = checked_size(b, shape.at[k]);
  return scatter_into_zeros(b, x, offsets, shape);
}

// --- Means and norms

/// How many taps of each window lie in the input or, if it counts, in its padding.
static Value *count_taps(Builder *b, const Value *x, Sliding s, bool padding_counts) {
  Shape space = space_of(x);
  for (int k = 0; k < space.rank && padding_counts; k++) {
    space.at[k] = dim_add(space.at[k], dim_add(s.window.pad_before.at[k], s.pad_after.at[k]));
    s.window.pad_before.at[k] = number(b, 0);
  }
  Value *ones = filled(b, element_of(x), shape_join(repeated(number(b, 1), 2), space), 1);
  Value *taps = windows_of(b, ones, &s, (Scalar){0});
  if (is_uniformly(taps, 1))
    return scalar_of_dim(b, shape_product(b->ctx, s.kernel), element_of(x));
  return without_taps(b, reduce_windows(b, OP_ADD, taps));
}

Value *average_pool(Node *node, Value *x, bool overhang_counts) {
  Builder *b = node->b;
  Sliding sliding = read_pool(node, x);
  bool padding_counts = int_attribute(node, "count_include_pad", 0);
  Value *taps = padding_counts && overhang_counts
                    ? scalar_of_dim(b, shape_product(b->ctx, sliding.kernel), element_of(x))
                    : count_taps(b, x, sliding, padding_counts);
  return divide(b, pool(b, OP_ADD, x, &sliding), taps);
}

static Value *import_average_pool(Node *node) {
  return average_pool(node, image_input(node, 0), false);
}

static Value *power(Builder *b, Value *x, double exponent) {
  if (exponent == 0.5) return unary(b, OP_SQRT, x);
  if (exponent == 2) return square(b, x);
  return exponent == 1 ? x : binary_real(b, OP_POW, x, exponent);
}

static double norm_attribute(Node *node) {
  double p = node->opset < 2 ? real_attribute(node, "p", 2) : (double)int_attribute(node, "p", 2);
  if (!(p > 0)) reject(node, "attribute 'p' must be positive");
  return p;
}

static Value *import_lp_pool(Node *node) {
  Builder *b = node->b;
  Value *x = image_input(node, 0);
  Sliding sliding = read_pool(node, x);
  double p = norm_attribute(node);
  return power(b, pool(b, OP_ADD, power(b, unary(b, OP_ABS, x), p), &sliding), 1 / p);
}

// --- Over all of space

static Ints spatial_axes(Node *node) {
  return axes_between(node->b, 2, rank_of(input_of_rank_at_least(node, 0, 2)));
}

static Value *import_global_average_pool(Node *node) {
  return mean(node->b, input(node, 0), spatial_axes(node));
}

static Value *import_global_max_pool(Node *node) {
  return reduce(node->b, OP_MAX, input(node, 0), spatial_axes(node));
}

static Value *import_global_lp_pool(Node *node) {
  Builder *b = node->b;
  double p = norm_attribute(node);
  Value *powers = power(b, unary(b, OP_ABS, input(node, 0)), p);
  return power(b, reduce(b, OP_ADD, powers, spatial_axes(node)), 1 / p);
}

const Operator pooling_operators[] = {
    OPERATOR("AveragePool", 1, 1, import_average_pool, .widens = true),
    OPERATOR("GlobalAveragePool", 1, 1, import_global_average_pool, .widens = true),
    OPERATOR("GlobalLpPool", 1, 1, import_global_lp_pool, .widens = true),
    OPERATOR("GlobalMaxPool", 1, 1, import_global_max_pool, .widens = true),
    OPERATOR("LpPool", 1, 1, import_lp_pool, .widens = true),
    OPERATOR("MaxPool", 1, 1, import_max_pool, .widens = true),
    OPERATOR("MaxUnpool", 2, 3, import_max_unpool),
    OPERATOR("NhwcMaxPool", 1, 1, import_max_pool_channels_last, .domain = MICROSOFT,
             .widens = true),
    {0},
};
