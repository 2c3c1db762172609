// The schedule `winograd`: a 3x3 convolution by F(m, 3), which multiplies (m + 2)² times for a
// patch of m x m pixels, and has that many weights where the direct product has nine.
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
  ROUNDING_OPS = 4,
  UNIT_OPS = 16, // on whole vectors, for each row of a plane
  LARGE_BLOCK_TILES = 4,
  TILES_TO_AMORTIZE_TRANSFORM = 10,
};

static bool is_dense_three_by_three(const Op *op) {
  if (op->kind != OP_CONV || op->dims.count < 2 || get_int(op, "groups") != 1) return false;
  for (int k = 0; k < op->dims.count; k++)
    if (!dim_is(size_of(operand(op, 1), k), 3) || get_ints(op, "strides").items[k] != 1 ||
        get_ints(op, "dilations").items[k] != 1)
      return false;
  return true;
}

static const char *objection(const Site *site) {
  const Op *op = site->op;
  if (op->kind == OP_WINOGRAD) {
    bool is_stored = is_integer(element_of(operand(op, 0))) || defined_by(operand(op, 1), OP_READ);
    return is_stored ? NULL : "its weights are not in memory";
  }
  if (!site->constants || !is_dense_three_by_three(op)) return NOT_ITS_WORK;
  const Value *weights = operand(op, 1);
  int64_t channels = size_of(weights, -2)->constant;
  if (element_of(weights) != F32 && (element_of(weights) != I16 || !has_attr(op, "centered_bytes")))
    return NOT_ITS_WORK;
  // The transforms magnify the error, which leaves too little of anything narrower.
  if (site->rounding && (site->rounding->left != I16 || channels % 2)) return NOT_ITS_WORK;
  if (op->dims.count > 2) return "it has more than two spatial axes";
  if (!is_constant(site->constants, weights)) return "its weights are not constant";
  if (channels < FEWEST_CHANNELS) return "it has too few channels to pay for the transforms";
  return element_of(weights) == I16 && channels > MOST_EXACT_CHANNELS ? "its sums could overflow"
                                                                      : NULL;
}

// --- At the graph level

/// For one image, as in direct.c.
static double cycles_of(const Site *site, int m) {
  const Value *weights = operand(site->op, 1);
  double channels = (double)size_of(weights, 2)->constant,
         filters = (double)size_of(weights, 3)->constant;
  double points = (m + 2) * (m + 2), patches = 1;
  for (int axis = 1; axis <= 2; axis++)
    patches *= (double)ceil_div(typical_size(site->module, size_of(result(site->op, 0), axis)), m);
  double rows = patches * points, others = TRANSFORM_OPS * (channels + filters);
  if (site->rounding)
    others += ROUNDING_OPS * (channels + filters) + UNIT_OPS * target_lanes(site->target, F32);
  return product_cycles(site, rows * channels * filters, points * channels * filters) +
         overlapped_cycles(site->target, rows * others, 0);
}

static void propose_layouts(const Site *site, Schedule base, Candidates *candidates) {
  const Value *y = result(site->op, 0);
  for (base.m = 2; base.m <= (element_of(y) == F32 ? 4 : 2); base.m += 2) {
    const Dim *patches = size_of(y, 0);
    for (int axis = 1; axis <= 2; axis++)
      patches = dim_mul(patches, dim_ceildiv_int(size_of(y, axis), base.m));
    base.cost = cycles_of(site, (int)base.m);
    int first = candidates->count;
    propose_tiles(site, base, patches, size_of(y, 3), candidates);
    // The tile sees a block of the patches, of which there may be any number.
    Schedule *best = &candidates->items[first];
    for (Schedule *s = candidates->items + candidates->count - 1; s >= best; s--)
      if (s->vectors != best->vectors || s->height == best->height)
        s->height = choose_tile_height(site, s, (int)s->vectors, NULL);
  }
}

static Value *transformed_weights(Builder *b, Value *weights, int size) {
  WinogradMatrices m = winograd_matrices(size);
  int points = m.span * m.span;
  float kronecker[WINOGRAD_LARGEST * WINOGRAD_LARGEST][9];
  for (int k = 0; k < points; k++)
    for (int tap = 0; tap < 9; tap++)
      kronecker[k][tap] = (float)(m.weights[k / m.span][tap / 3] * m.weights[k % m.span][tap % 3]);

  Shape inner = shape_slice(shape_of(weights), 2, 4);
  Value *taps = copy_tensor(b, weights);
  taps = reshape(b, taps, SHAPE(number(b, 9), shape_product(b->ctx, inner)));
  Value *transform = tensor_of_bytes(b, F32, shape_of_ints(b->ctx, INTS(points, 9)), kronecker);
  return reshape(b, matmul(b, transform, taps), shape_join(SHAPE(number(b, points)), inner));
}

static Value *pack(Builder *b, const Site *site, const Schedule *schedule) {
  const Op *op = site->op;
  Value *x = with_dense_channels(b, operand(op, 0)), *weights = operand(op, 1);
  if (element_of(weights) == F32) weights = transformed_weights(b, weights, (int)schedule->m);
  Columns rounded = {weights, NULL};
  if (rounds_factors(op, schedule)) rounded = round_columns(b, weights, 1, schedule->multiply);
  int width = tile_width(site->target, op, schedule->vectors);
  Values operands = VALUES(x, cut_into_panels(b, site->constants, rounded.codes, 0, width,
                                              multiply_depth(schedule->multiply)));
  if (rounded.units)
    PUSH(b->ctx->arena, operands, cut_into_panels(b, site->constants, rounded.units, 0, width, 1));
  Value *y = emit_value(b, OP_WINOGRAD, operands, op->dims, result(op, 0)->type);
  set_int(y->op, "tile", schedule->m);
  return y;
}

// --- In a kernel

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
  int tiles = is_integer(element_of(operand(op, 0))) ? TILES_TO_AMORTIZE_TRANSFORM
              : bytes > site->target.l2_bytes / 2    ? LARGE_BLOCK_TILES
                                                     : 1;
  int first = candidates->count;
  propose_tiles(site, base, NULL, size_of(result(op, 0), 3), candidates);
  for (Schedule *s = candidates->items + first; s < candidates->items + candidates->count; s++) {
    s->row_block = min_int(given_or(site->given.row_block, s->height * tiles), 1 << 12);
    s->tasks = given_or(s->tasks, 1);
  }
}

const ScheduleKind winograd_schedule = {"winograd", objection, propose, pack, .can_round = true};
