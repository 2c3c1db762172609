// Operators that read an image between its pixels, at places that a tensor gives.
#include <math.h>

#include "frontends/onnx/ops/resize.h"
#include "frontends/onnx/ops/window.h"

typedef enum Padding { ZEROS, BORDER, REFLECTION } Padding;
enum { NEAREST = 1, LINEAR = 2, CUBIC = 4, MOST_TAPS = 256 };

/// How one axis is sampled.
typedef struct Sampler {
  int taps;
  Padding padding;
  double margin; // how far the mirrors lie beyond the outermost pixels
} Sampler;

typedef struct Tap {
  const Dim *position;
  Value *weight, *inside;
} Tap;
typedef VEC(Tap) Taps;

static Value *last_pixel(Builder *b, const Value *like_this, const Dim *size) {
  return scalar_of_dim(b, dim_add_int(size, -1), element_of(like_this));
}

static Value *reflected(Builder *b, Value *at, const Dim *size, double margin) {
  Value *span = binary_real(b, OP_ADD, last_pixel(b, at, size), 2 * margin);
  Value *way = unary(b, OP_ABS, binary_real(b, OP_ADD, at, margin));
  way = binary(b, OP_REM, way, scaled(b, span, 2));
  way = minimum(b, way, subtract(b, scaled(b, span, 2), way));
  return choose(b, binary_real(b, OP_EQ, span, 0), span, binary_real(b, OP_SUB, way, margin));
}

static Value *clamped(Builder *b, Value *at, const Dim *size) {
  return minimum(b, binary_real(b, OP_MAX, at, 0), last_pixel(b, at, size));
}

static Value *lies_within(Builder *b, Value *at, const Dim *size, double margin) {
  Value *end = binary_real(b, OP_ADD, last_pixel(b, at, size), margin);
  return both(b, real_binary(b, OP_LE, -margin, at), binary(b, OP_LE, at, end));
}

static Taps taps_around(Builder *b, Sampler s, Value *at, const Dim *size) {
  Taps taps = {0};
  Value *first = unary(b, s.taps == NEAREST ? OP_ROUND : OP_FLOOR, at);
  for (int k = 0; k < s.taps; k++) {
    Value *pixel = binary_real(b, OP_ADD, first, k - (s.taps == CUBIC));
    Value *distance = unary(b, OP_ABS, subtract(b, at, pixel));
    Tap tap = {.weight = s.taps == CUBIC    ? cubic_weight(b, distance, -0.75)
                         : s.taps == LINEAR ? real_binary(b, OP_SUB, 1, distance)
                                            : like(b, at, 1)};
    tap.inside = s.padding == ZEROS ? lies_within(b, pixel, size, 0) : constant_bool(b, true);
    if (s.padding == REFLECTION) pixel = reflected(b, pixel, size, s.margin);
    tap.position = dim_max_int(dim_min(bind(b, cast(b, pixel, I32)), dim_add_int(size, -1)), 0);
    PUSH(b->ctx->arena, taps, tap);
  }
  return taps;
}

/// Combines the weighted pixels of x[front, ...], with one list of taps for each axis left.
static Value *blend(Builder *b, Value *x, Index front, const Taps *taps, OpKind combiner,
                    Element real) {
  if (front.rank == rank_of(x)) return cast(b, extract(b, x, front), real);
  Value *total = NULL;
  FOR_EACH (tap, *taps) {
    Value *part = blend(b, x, shape_join(front, SHAPE(tap.position)), taps + 1, combiner, real);
    part = choose(b, tap.inside, multiply(b, part, tap.weight), like(b, part, 0));
    total = total ? binary(b, combiner, total, part) : part;
  }
  return total;
}

static Value *sampled_input(Node *node, int taps) {
  Value *x = image_input(node, 0);
  if (pow(taps, rank_of(x) - 2) > MOST_TAPS)
    unsupported(node, "each sample would take more than %d pixels", MOST_TAPS);
  require(node->b, holds_le(node->b, number(node->b, 1), size_between(x, 2, rank_of(x))),
          "an empty image cannot be sampled", NO_DIMS);
  return x;
}

// --- Grids, whose coordinates run from -1 to 1 and list the last axis first

static Value *import_affine_grid(Node *node) {
  Builder *b = node->b;
  Shape size = shape_argument(node, 1, "size"), space = NO_SHAPE;
  int count = size.rank - 2;
  if (count != 2 && count != 3) return reject(node, "its size must have 4 or 5 entries");
  for (int k = 0; k < count; k++) shape_push(&space, checked_size(b, size.at[2 + k]));
  Value *theta = input_of_rank(node, 0, 3);
  theta = with_shape(b, theta, SHAPE(size_of(theta, 0), number(b, count), number(b, count + 1)),
                     "theta");
  for (int k = 0; k < count; k++) theta = unsqueeze(b, theta, 1);
  Value *grid = pick(b, theta, count + 2, number(b, count));
  bool aligns = int_attribute(node, "align_corners", 0);
  for (int k = 0; k < count; k++) {
    const Dim *steps = dim_max_int(dim_add_int(space.at[k], -aligns), 1);
    Value *at = cast(b, progression(b, I64, number(b, !aligns), number(b, 2), space.at[k]),
                     element_of(theta));
    at = binary_real(b, OP_SUB, divide(b, at, scalar_of_dim(b, steps, element_of(theta))), 1);
    grid = add(b, grid,
               multiply(b, align_at(b, at, 1 + k, count + 2),
                        pick(b, theta, count + 2, number(b, count - 1 - k))));
  }
  return grid;
}

static Value *grid_position(Builder *b, Sampler s, Value *coordinate, const Dim *size) {
  Value *span = binary_real(b, OP_ADD, last_pixel(b, coordinate, size), 2 * s.margin);
  Value *at = multiply(b, binary_real(b, OP_ADD, coordinate, 1), span);
  at = binary_real(b, OP_SUB, scaled(b, at, 0.5), s.margin);
  if (s.taps == NEAREST || s.padding == ZEROS) return at;
  return choose(b, lies_within(b, at, size, s.margin), at,
                s.padding == BORDER ? clamped(b, at, size) : reflected(b, at, size, s.margin));
}

static Value *import_grid_sample(Node *node) {
  static const int taps_by_mode[] = {LINEAR, LINEAR, NEAREST, CUBIC, CUBIC};
  Builder *b = node->b;
  Sampler s = {taps_by_mode[choice_attribute(
                   node, "mode", CHOICES("linear", "bilinear", "nearest", "cubic", "bicubic"))],
               choice_attribute(node, "padding_mode", CHOICES("zeros", "border", "reflection")),
               int_attribute(node, "align_corners", 0) ? 0 : 0.5};
  Value *x = sampled_input(node, s.taps), *grid = input_of_rank(node, 1, rank_of(x));
  int count = rank_of(x) - 2;
  require_equal(b, size_of(grid, 0), size_of(x, 0), "the grid is for {} images, but there are {}");
  require_equal(b, size_of(grid, -1), number(b, count), "the grid has {} coordinates for {} axes");
  if (has_failed(node)) return x;
  Shape shape =
      shape_join(shape_slice(shape_of(x), 0, 2), shape_slice(shape_of(grid), 1, count + 1));
  Generate g = begin_generate(b, element_of(x), shape);
  Taps taps[MAX_RANK];
  for (int k = 0; k < count; k++) {
    Index at = shape_join(without_axis(g.index, 1), SHAPE(number(b, count - 1 - k)));
    taps[k] = taps_around(b, s, grid_position(b, s, extract(b, grid, at), size_of(x, 2 + k)),
                          size_of(x, 2 + k));
  }
  Value *sample = blend(b, x, shape_slice(g.index, 0, 2), taps, OP_ADD, element_of(grid));
  return end_generate(b, g, cast(b, sample, element_of(x)));
}

// --- Regions of interest

static Value *import_roi_align(Node *node) {
  Builder *b = node->b;
  input_of_rank(node, 0, 4);
  Value *x = sampled_input(node, LINEAR), *rois = input_of_rank(node, 1, 2);
  rois = with_shape(b, rois, SHAPE(size_of(rois, 0), number(b, 4)), "the tensor of regions");
  Value *images = with_shape(b, index_input(node, 2), SHAPE(size_of(rois, 0)), "batch_indices");
  images = checked_positions(b, images, size_of(x, 0));
  bool shifts = node->opset >= 16 && !choice_attribute(node, "coordinate_transformation_mode",
                                                       CHOICES("half_pixel", "output_half_pixel"));
  rois = binary_real(b, OP_SUB, scaled(b, rois, real_attribute(node, "spatial_scale", 1)),
                     shifts ? 0.5 : 0);
  OpKind combiner = choice_attribute(node, "mode", CHOICES("avg", "max")) ? OP_MAX : OP_ADD;
  int64_t ratio = int_attribute(node, "sampling_ratio", 0);
  Shape shape = SHAPE(size_of(rois, 0), size_of(x, 1));
  shape_push(&shape, checked_size(b, number(b, int_attribute(node, "output_height", 1))));
  shape_push(&shape, checked_size(b, number(b, int_attribute(node, "output_width", 1))));
  if (has_failed(node)) return x;

  Element real = element_of(x);
  Generate g = begin_generate(b, real, shape);
  Value *starts[2], *steps[2];
  Shape samples = NO_SHAPE;
  for (int k = 0; k < 2; k++) {
    Value *start = extract(b, rois, SHAPE(g.index.at[0], number(b, 1 - k)));
    Value *extent = subtract(b, extract(b, rois, SHAPE(g.index.at[0], number(b, 3 - k))), start);
    Value *bin = divide(b, shifts ? extent : binary_real(b, OP_MAX, extent, 1),
                        scalar_of_dim(b, shape.at[2 + k], real));
    shape_push(&samples, ratio > 0 ? number(b, ratio)
                                   : dim_max_int(bind(b, cast(b, unary(b, OP_CEIL, bin), I16)), 0));
    starts[k] = add(b, start, multiply(b, scalar_of_dim(b, g.index.at[2 + k], real), bin));
    steps[k] = divide(b, bin, scalar_of_dim(b, samples.at[k], real));
  }
  Index front = SHAPE(bind(b, extract(b, images, SHAPE(g.index.at[0]))), g.index.at[1]);
  Nest nest = begin_nest(b, LOOP_SERIAL, samples,
                         VALUES(scalar(b, real, identity_of(combiner, real).real)));
  Taps taps[2];
  Value *inside = constant_bool(b, true);
  for (int k = 0; k < 2; k++) {
    Value *at = binary_real(b, OP_ADD, scalar_of_dim(b, nest.index.at[k], real), 0.5);
    at = add(b, starts[k], multiply(b, at, steps[k]));
    inside = both(b, inside, lies_within(b, at, size_of(x, 2 + k), 1));
    taps[k] = taps_around(b, (Sampler){LINEAR, BORDER, 0}, clamped(b, at, size_of(x, 2 + k)),
                          size_of(x, 2 + k));
  }
  Value *sample = choose(b, inside, blend(b, x, front, taps, combiner, real), scalar(b, real, 0));
  Value *total =
      end_nest(b, &nest, VALUES(binary(b, combiner, nest.carried.items[0], sample))).items[0];
  const Dim *count = shape_product(b->ctx, samples);
  if (combiner == OP_ADD) total = divide(b, total, scalar_of_dim(b, count, real));
  return end_generate(b, g, choose(b, holds_le(b, number(b, 1), count), total, scalar(b, real, 0)));
}

/// The pixels along an axis that one of `bins` covers, for a region with these rounded ends.
static For begin_bin(Builder *b, Value *ends[2], const Dim *bin, const Dim *bins, const Dim *size,
                     Value *top) {
  Value *extent =
      binary_real(b, OP_MAX, binary_real(b, OP_ADD, subtract(b, ends[1], ends[0]), 1), 1);
  Value *step = divide(b, extent, scalar_of_dim(b, bins, element_of(extent)));
  const Dim *edges[2];
  for (int k = 0; k < 2; k++) {
    Value *edge = multiply(b, scalar_of_dim(b, dim_add_int(bin, k), element_of(step)), step);
    edge = add(b, unary(b, k ? OP_CEIL : OP_FLOOR, edge), ends[0]);
    edges[k] = dim_min(dim_max_int(bind(b, cast(b, edge, I32)), 0), size);
  }
  return begin_for(b, LOOP_SERIAL, edges[0], edges[1], VALUES(top));
}

static Value *import_max_roi_pool(Node *node) {
  Builder *b = node->b;
  Value *x = input_of_rank(node, 0, 4), *rois = input_of_rank(node, 1, 2);
  rois = with_shape(b, rois, SHAPE(size_of(rois, 0), number(b, 5)), "the tensor of regions");
  Value *images = checked_positions(b, cast(b, pick(b, rois, 1, number(b, 0)), I64), size_of(x, 0));
  rois = scaled(b, rois, real_attribute(node, "spatial_scale", 1));
  rois = unary(b, OP_FLOOR, binary_real(b, OP_ADD, rois, 0.5));
  Shape bins = shape_of_ints(b->ctx, window_attribute(node, "pooled_shape", 2, 1));
  if (has_failed(node)) return x;
  Generate g =
      begin_generate(b, element_of(x), shape_join(SHAPE(size_of(rois, 0), size_of(x, 1)), bins));
  Index at = SHAPE(bind(b, extract(b, images, SHAPE(g.index.at[0]))), g.index.at[1]);
  Value *none = scalar(b, element_of(x), -INFINITY), *top = none;
  For loops[2];
  for (int k = 0; k < 2; k++) {
    Value *ends[] = {extract(b, rois, SHAPE(g.index.at[0], number(b, 2 - k))),
                     extract(b, rois, SHAPE(g.index.at[0], number(b, 4 - k)))};
    loops[k] = begin_bin(b, ends, g.index.at[2 + k], bins.at[k], size_of(x, 2 + k), top);
    top = loops[k].carried.items[0];
    shape_push(&at, loops[k].i);
  }
  top = end_for(b, loops[0], end_for(b, loops[1], VALUES(maximum(b, top, extract(b, x, at)))))
            .items[0];
  return end_generate(b, g, choose(b, equal(b, top, none), like(b, top, 0), top));
}

// --- DeformConv: the windows are sampled, and then multiplied as in any convolution

/// [n, channels, taps, result...]
static Value *deformed_windows(Node *node, Value *x, const Sliding *s) {
  Builder *b = node->b;
  int count = s->kernel.rank;
  const Dim *groups = number(b, int_attribute(node, "offset_group", 1));
  const Dim *taps = shape_product(b->ctx, s->kernel),
            *share = exact_share(b, size_of(x, 1), groups, "channels");
  Shape shape = shape_join(SHAPE(size_of(x, 0), dim_mul(groups, taps)), s->window.result);
  Value *mask = has_input(node, 4) ? with_shape(b, input(node, 4), shape, "the mask")
                                   : filled(b, element_of(x), shape, 1);
  Value *offsets = with_shape(b, input(node, 2),
                              with_size(shape, 1, dim_mul_int(shape.at[1], count)), "the offset");
  if (has_failed(node)) return x;

  Generate g =
      begin_generate(b, element_of(x), with_new_axis(with_size(shape, 1, taps), 1, size_of(x, 1)));
  const Dim *entry = dim_add(dim_mul(dim_floordiv(g.index.at[1], share), taps), g.index.at[2]);
  Index at = with_size(without_axis(g.index, 1), 1, entry),
        tap = unravel_offset(g.index.at[2], s->kernel);
  Taps pixels[MAX_RANK];
  for (int k = 0; k < count; k++) {
    Value *offset =
        extract(b, offsets, with_size(at, 1, dim_add_int(dim_mul_int(entry, count), k)));
    Value *plain = scalar_of_dim(b, window_position(s, k, at.at[2 + k], tap.at[k]), element_of(x));
    pixels[k] =
        taps_around(b, (Sampler){LINEAR, ZEROS, 0}, add(b, plain, offset), size_of(x, 2 + k));
  }
  Value *sample = blend(b, x, shape_slice(g.index, 0, 2), pixels, OP_ADD, element_of(x));
  return end_generate(b, g, multiply(b, sample, extract(b, mask, at)));
}

static Value *import_deform_conv(Node *node) {
  Builder *b = node->b;
  Value *x = sampled_input(node, LINEAR), *weights = input_of_rank(node, 1, rank_of(x));
  Sliding s = read_sliding(node, space_of(x), space_of(weights));
  const Dim *groups = number(b, int_attribute(node, "group", 1)),
            *depth = size_between(weights, 1, rank_of(x));
  const Dim *filters = exact_share(b, size_of(weights, 0), groups, "filters");
  require_equal(b, size_of(x, 1), dim_mul(groups, size_of(weights, 1)),
                "the input has {} channels, but the weights are for {}");
  if (has_failed(node)) return x;
  Value *windows = deformed_windows(node, x, &s);
  windows = reshape(b, windows,
                    SHAPE(size_of(x, 0), groups, depth, shape_product(b->ctx, s.window.result)));
  Value *y = matrix_product(b, reshape(b, weights, SHAPE(groups, filters, depth)), windows);
  y = reshape(b, y, shape_join(SHAPE(size_of(x, 0), size_of(weights, 0)), s.window.result));
  return channels_first(b, add_bias(b, channels_last(b, y), optional_input(node, 3)));
}

const Operator sampling_operators[] = {
    OPERATOR("AffineGrid", 2, 2, import_affine_grid, .widens = true),
    OPERATOR("DeformConv", 3, 5, import_deform_conv, .widens = true),
    OPERATOR("GridSample", 2, 2, import_grid_sample, .widens = true),
    OPERATOR("MaxRoiPool", 2, 2, import_max_roi_pool, .widens = true),
    OPERATOR("RoiAlign", 3, 3, import_roi_align, .widens = true),
    OPERATOR("GridSample", 2, 2, import_grid_sample, .widens = true, .domain = MICROSOFT),
    {0},
};
