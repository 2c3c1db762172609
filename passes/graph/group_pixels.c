// group-pixels: fills the lanes of a convolution that has only a few filters, as the last layer of
// an image generator does, by computing neighbouring pixels as further filters.
//
//   %y = graph.conv %x, %w : [n, 220, 3]   =>   %g = graph.conv %x, %shifted {strides = [5]}
//                                                  : [n, 44, 15]
//                                               %y = graph.reshape %g
//
// Each pixel's filters are the same weights, shifted along a window that is that much wider.
#include "dialect/access.h"
#include "dialect/precision.h"
#include "dialect/target.h"
#include "passes/analysis/constants.h"
#include "passes/passes.h"

enum {
  FEWEST_TAPS = 3,     // with fewer, the wider window takes back most of the gain
  FEWEST_CHANNELS = 8, // a plain filter over a signal with gaps should not spread their NaNs
};

/// How many pixels fit in a vector. Less than 2 if the op should stay as it is.
static int64_t pixels_per_vector(const Op *module, const Constants *constants, const Op *op) {
  if (op->kind != OP_CONV || !op->dims.count || get_int(op, "groups") != 1) return 0;
  Value *weights = operand(op, 1);
  int last = op->dims.count - 1;
  if (element_of(weights) != F32 || !is_constant(constants, weights) || has_attr(op, "fill") ||
      size_of(weights, last)->constant < FEWEST_TAPS ||
      size_of(weights, -2)->constant < FEWEST_CHANNELS || !size_of(weights, -1)->constant ||
      get_ints(op, "strides").items[last] != 1 || get_ints(op, "dilations").items[last] != 1)
    return 0;
  int64_t pixels = target_lanes(target_of(module), F32) / size_of(weights, -1)->constant;
  // The groups of a row must still fill a tile.
  return typical_size(module, size_of(result(op, 0), -2)) >= 8 * pixels ? pixels : 0;
}

/// [taps..., taps + pixels - 1, channels, pixels * filters]
static Value *shifted_weights(Builder *b, Value *weights, int64_t pixels) {
  int rank = rank_of(weights), last = rank - 3;
  Shape shape = shape_of(weights);
  const Dim *filters = shape.at[rank - 1];
  Index source = identity_index(b->ctx, rank);
  shape.at[last] = dim_add_int(shape.at[last], pixels - 1);
  shape.at[rank - 1] = dim_mul_int(filters, pixels);
  source.at[last] = dim_sub(source.at[last], dim_floordiv(source.at[rank - 1], filters));
  source.at[rank - 1] = dim_mod(source.at[rank - 1], filters);
  return copy_tensor(b, view_filled(b, weights, shape, source, (Scalar){0}));
}

static Value *in_groups(Builder *b, const Op *op, int64_t pixels) {
  int space = op->dims.count;
  Shape shape = shape_of(result(op, 0));
  const Dim *width = shape.at[space];
  Window window = {.dilations = get_ints(op, "dilations"),
                   .pad_before = shape_of_dims(op->dims),
                   .result = shape_slice(shape, 1, space + 1)};
  for (int k = 0; k < space; k++)
    PUSH(b->ctx->arena, window.strides, k < space - 1 ? get_ints(op, "strides").items[k] : pixels);
  window.result.at[space - 1] = dim_ceildiv_int(width, pixels);
  Value *groups = conv(b, operand(op, 0), shifted_weights(b, operand(op, 1), pixels), window, 1);
  inherit_choices(groups->op, op);
  shape.at[space] = dim_mul_int(window.result.at[space - 1], pixels);
  return slice(b, reshape(b, groups, shape), space, number(b, 0), width);
}

static void group_pixels(PassRun *run) {
  Constants constants = {0};
  Ops ops = nested_ops(run->module);
  FOR_EACH (op, ops) {
    note_constants(&constants, op);
    int64_t pixels = pixels_per_vector(run->module, &constants, op);
    if (pixels < 2) continue;
    Builder b = builder_before(op);
    replace_op(op, in_groups(&b, op, pixels));
  }
}

const Pass group_pixels_pass = {
    .name = "group-pixels",
    .summary = "Compute neighbouring pixels as further filters, where a convolution has only a few",
    .takes = AT(GRAPH),
    .run = group_pixels,
};
