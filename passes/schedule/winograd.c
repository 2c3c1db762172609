// The schedule `winograd`: a 3x3 convolution by F(m, 3), which multiplies (m + 2)² times for a
// patch of m x m pixels, and has that many weights where the direct product has nine.
//
// At -O3 it takes any convolution whose last axis or two have three taps. The axes before those go
// into the batch, and their taps into the channels.
#include "ir/remark.h"
#include "passes/schedule/operands.h"
#include "passes/schedule/panels.h"
#include "passes/schedule/round_factors.h"
#include "passes/schedule/tile_shape.h"
#include "passes/schedule/winograd_matrices.h"
#include "support/integer.h"

enum {
  FEWEST_CHANNELS = 8,
  MOST_EXACT_CHANNELS = INT32_MAX / 4 / (9 * 255 * 255),
  TRANSFORM_OPS = 12, // for each point of an input or an output
  LARGE_TRANSFORM_OPS = 18,
  ROUNDING_OPS = 4,
  UNIT_OPS = 16, // on whole vectors, for each row of a plane
  LARGE_BLOCK_TILES = 4,
  TILES_TO_AMORTIZE_TRANSFORM = 10,
  TASKS_IN_STAGE = 12, // for each worker
};

static int count_folded(const Op *op) { return op->dims.count - count_three_tap_axes(op); }

static int64_t channels_of(const Op *op) {
  const Value *weights = operand(op, 1);
  return shape_static_count(shape_slice(shape_of(weights), 0, count_folded(op))) *
         size_of(weights, -2)->constant;
}

static const char *objection(const Site *site) {
  const Op *op = site->op;
  if (op->kind == OP_WINOGRAD) {
    bool is_stored = is_integer(element_of(operand(op, 0))) || defined_by(operand(op, 1), OP_READ);
    return is_stored ? NULL : "its weights are not in memory";
  }
  if (!site->constants || !count_three_tap_axes(op)) return NOT_ITS_WORK;
  const Value *weights = operand(op, 1);
  int64_t channels = channels_of(op);
  if (element_of(weights) != F32 && (element_of(weights) != I16 || !has_attr(op, "centered_bytes")))
    return NOT_ITS_WORK;
  // The transforms magnify the error, which leaves too little of anything narrower.
  if (site->rounding && (site->rounding->left != I16 || channels % 2)) return NOT_ITS_WORK;
  if (op->dims.count != 2 || count_folded(op)) {
    if (element_of(weights) != F32) return NOT_ITS_WORK;
    if (!site->is_thorough && site->given.m < 2) return "it is not 3x3, and so needs -O3";
  }
  if (!is_constant(site->constants, weights)) return "its weights are not constant";
  if (channels < FEWEST_CHANNELS) return "it has too few channels to pay for the transforms";
  return element_of(weights) == I16 && channels > MOST_EXACT_CHANNELS ? "its sums could overflow"
                                                                      : NULL;
}

// --- At the graph level

/// Along the axes from `first` on.
static const Dim *count_patches(const Op *op, int first, int64_t m) {
  const Dim *patches = dim_constant(op->ctx, 1);
  for (int axis = first; axis <= op->dims.count; axis++)
    patches = dim_mul(
        patches, dim_ceildiv_int(size_of(result(op, 0), axis), axis > count_folded(op) ? m : 1));
  return patches;
}

/// For one image, as in direct.c.
static double cycles_of(const Site *site, int m) {
  const Op *op = site->op;
  double channels = (double)channels_of(op), filters = (double)size_of(result(op, 0), -1)->constant;
  double points = count_three_tap_axes(op) == 2 ? (m + 2) * (m + 2) : m + 2;
  double rows = (double)typical_size(site->module, count_patches(op, 1, m)) * points;
  double others = (m > 4 ? LARGE_TRANSFORM_OPS : TRANSFORM_OPS) * (channels + filters);
  if (site->rounding)
    others += ROUNDING_OPS * (channels + filters) + UNIT_OPS * target_lanes(site->target, F32);
  return product_cycles(site, rows * channels * filters, points * channels * filters) +
         overlapped_cycles(site->target, rows * others, 0);
}

/// F(6, 3) magnifies errors too much for anything but f32.
static int largest_patch(const Site *site) {
  if (element_of(result(site->op, 0)) != F32) return 2;
  return !site->rounding && (site->is_thorough || site->given.m > 4) ? 6 : 4;
}

static void propose_layouts(const Site *site, Schedule base, Candidates *candidates) {
  const Value *y = result(site->op, 0);
  for (base.m = 2; base.m <= largest_patch(site); base.m += 2) {
    const Dim *patches = count_patches(site->op, 0, base.m);
    base.cost = cycles_of(site, (int)base.m);
    int first = candidates->count;
    propose_tiles(site, base, patches, size_of(y, -1), candidates);
    // The tile sees a block of the patches, of which there may be any number.
    Schedule *best = &candidates->items[first];
    for (Schedule *s = candidates->items + candidates->count - 1; s >= best; s--)
      if (s->vectors != best->vectors || s->height == best->height)
        s->height = choose_tile_height(site, s, (int)s->vectors, NULL);
  }
}

/// From [folded taps..., transformed taps..., c, f] to [planes, folded taps and c, f].
static Value *transformed_weights(Builder *b, const Op *op, int size) {
  WinogradMatrices across = winograd_matrices(size);
  WinogradMatrices down = count_three_tap_axes(op) == 2 ? across : winograd_matrices(1);
  int points = down.span * across.span, taps = down.span > 1 ? 9 : 3;
  float kronecker[WINOGRAD_LARGEST * WINOGRAD_LARGEST * 9];
  for (int k = 0; k < points; k++)
    for (int tap = 0; tap < taps; tap++)
      kronecker[k * taps + tap] = (float)(down.weights[k / across.span][tap / 3] *
                                          across.weights[k % across.span][tap % 3]);

  Value *weights = operand(op, 1);
  for (int k = 0; k < count_three_tap_axes(op); k++)
    weights = move_axis(b, weights, op->dims.count - 1, 0);
  Shape inner = SHAPE(number(b, channels_of(op)), size_of(weights, -1));
  weights =
      reshape(b, copy_tensor(b, weights), SHAPE(number(b, taps), shape_product(b->ctx, inner)));
  Value *transform = tensor_of_bytes(b, F32, shape_of_ints(b->ctx, INTS(points, taps)), kronecker);
  return reshape(b, matmul(b, transform, weights), shape_join(SHAPE(number(b, points)), inner));
}

/// [n, folded..., transformed..., rest...] as [images, rows, columns, channels].
static Shape as_images(const Op *op, Shape shape) {
  Context *ctx = op->ctx;
  int last = op->dims.count;
  return SHAPE(shape_product(ctx, shape_slice(shape, 0, count_folded(op) + 1)),
               count_three_tap_axes(op) == 2 ? shape.at[last - 1] : dim_constant(ctx, 1),
               shape.at[last], shape_product(ctx, shape_slice(shape, last + 1, shape.rank)));
}

static Value *input_images(Builder *b, const Op *op) {
  Value *x = with_dense_channels(b, operand(op, 0));
  int space = op->dims.count, folded = count_folded(op);
  Shape shape = shape_slice(shape_of(x), 0, space + 1);
  Index source = identity_index(b->ctx, space + 1);
  for (int k = 0; k < folded; k++) {
    shape.at[k + 1] = size_of(result(op, 0), k + 1);
    source.at[k + 1] = tap_position(op, k, source.at[k + 1], dim_axis(b->ctx, shape.rank));
    shape_push(&shape, size_of(operand(op, 1), k));
  }
  shape_push(&source, dim_axis(b->ctx, shape.rank));
  shape_push(&shape, size_of(x, -1));
  x = with_dense_channels(b, view_filled(b, x, shape, source, (Scalar){0}));
  return with_dense_channels(b, reshape(b, x, as_images(op, shape)));
}

static Value *pack(Builder *b, const Site *site, const Schedule *schedule) {
  const Op *op = site->op;
  Value *x = input_images(b, op), *weights = operand(op, 1), *y = result(op, 0);
  if (element_of(weights) == F32) weights = transformed_weights(b, op, (int)schedule->m);
  Columns rounded = {weights, NULL};
  if (rounds_factors(op, schedule)) rounded = round_columns(b, weights, 1, schedule->multiply);
  int width = tile_width(site->target, op, schedule->vectors);
  Values operands = VALUES(x, cut_into_panels(b, site->constants, rounded.codes, 0, width,
                                              multiply_depth(schedule->multiply)));
  if (rounded.units)
    PUSH(b->ctx->arena, operands, cut_into_panels(b, site->constants, rounded.units, 0, width, 1));
  bool is_row = count_three_tap_axes(op) == 1;
  const Dim **last = op->dims.items + op->dims.count - 1;
  Value *images =
      emit_value(b, OP_WINOGRAD, operands, DIMS(is_row ? number(b, 0) : last[-1], *last),
                 tensor_type(b->ctx, element_of(y), as_images(op, shape_of(y))));
  set_int(images->op, "tile", schedule->m);
  if (is_row) set_flag(images->op, "one_row");
  return reshape(b, images, shape_of(y));
}

// --- In a kernel

/// Threads that divide the patches of a small image would each read the same large weights.
static bool is_staged(const Site *site, bool has_large_weights, int64_t block) {
  enum { FEW_BLOCKS = 3 };
  const Op *op = site->op;
  if (is_integer(element_of(operand(op, 0)))) {
    if (site->given.staged) remark(op, "is not staged: each task transforms its integer weights");
    return false;
  }
  int64_t m = get_int(op, "tile");
  const Value *y = result(op, 0);
  const Dim *patches = dim_mul(dim_ceildiv_int(size_of(y, 1), has_attr(op, "one_row") ? 1 : m),
                               dim_ceildiv_int(size_of(y, 2), m));
  return site->given.staged || (has_large_weights && patches->range.high <= FEW_BLOCKS * block);
}

static void propose(const Site *site, Candidates *candidates) {
  const Op *op = site->op;
  Schedule base = {.multiply = choose_multiply(site), .m = get_int(op, "tile"), .cost = 1};
  if (site->constants) {
    propose_layouts(site, base, candidates);
    return;
  }
  // Weights that do not stay in the cache are worth reading less often, for larger blocks.
  int64_t bytes = element_bytes(element_of(operand(op, 1))) *
                  typical_size(site->module, shape_product(op->ctx, shape_of(operand(op, 1))));
  bool is_large = bytes > site->target.l2_bytes / 2;
  int tiles = is_integer(element_of(operand(op, 0))) ? TILES_TO_AMORTIZE_TRANSFORM
              : is_large                             ? LARGE_BLOCK_TILES
                                                     : 1;
  int first = candidates->count;
  propose_tiles(site, base, NULL, size_of(result(op, 0), 3), candidates);
  for (Schedule *s = candidates->items + first; s < candidates->items + candidates->count; s++) {
    s->row_block = min_int(given_or(site->given.row_block, s->height * tiles), 1 << 12);
    s->staged = is_staged(site, is_large, s->row_block);
    s->tasks = given_or(s->tasks, s->staged ? TASKS_IN_STAGE : 1);
  }
}

const ScheduleKind winograd_schedule = {"winograd", objection, propose, pack, .can_round = true};
