// The schedule `direct`: register tiles over a left side that is read where it lies, and panels of
// the right side. It has the three cache blocks of BLIS, along the depth, the panels and the rows.
#include "passes/schedule/contraction.h"
#include "passes/schedule/panels.h"
#include "passes/schedule/round_factors.h"
#include "passes/schedule/thin.h"
#include "passes/schedule/tile_shape.h"
#include "passes/schedule/unfold.h"
#include "support/integer.h"

enum {
  SMALLEST_TASK = 1 << 16, // multiply-adds
  TASKS_PER_WORKER = 12,   // so that a thread that falls behind can be helped
  ROWS_TO_AMORTIZE_WEIGHTS = 256,
  TILES_TO_AMORTIZE_RIGHT = 16,
  MOST_PACKED_PANELS = 16,
};

static const char *objection(const Site *site) {
  Op *op = site->op;
  if (site->constants) return is_depthwise(op) ? NOT_ITS_WORK : NULL;
  if (op->kind == OP_CONV && !is_depthwise(op)) return "pack-weights has not laid it out";
  if ((op->kind != OP_PRODUCT && op->kind != OP_MATMUL) || later_anchor(op)) return NOT_ITS_WORK;
  const Value *y = result(op, 0);
  if (op->kind == OP_MATMUL &&
      min_int(size_of(y, -2)->range.high, size_of(y, -1)->range.high) <= THIN_ROWS)
    return "it has too few rows or columns to be worth packing";
  return read_contraction(op, &(Contraction){0}) ? NULL : "strides cannot address its left side";
}

// --- At the graph level

/// For one image, so that the choice does not depend on a guess at the batch.
static double cycles_of(const Site *site, const Value *right) {
  const Op *op = site->op;
  Shape y = shape_of(result(op, 0));
  double rows = 1, weights = 1;
  for (int k = op->kind == OP_CONV; k < y.rank - 1; k++)
    rows *= (double)typical_size(site->module, y.at[k]);
  for (int k = 0; k < rank_of(right); k++)
    weights *= (double)typical_size(site->module, size_of(right, k));
  return product_cycles(site, rows * weights, weights) + rounding_cycles(site);
}

/// Whether the op is in a loop, all of whose weights fit in the cache.
static bool stays_resident(const Site *site) {
  const Op *loop = parent_op(site->op);
  if (loop->kind != OP_LOOP) return false;
  int64_t room = site->target.l2_bytes;
  FOR_NESTED (op, loop) {
    if (!is_anchor(op) || room < 0) continue;
    room -=
        shape_static_count(shape_of(operand(op, 1))) < 0 ? room + 1 : tensor_bytes(operand(op, 1));
  }
  return room >= 0;
}

static void propose_layouts(const Site *site, Schedule base, Candidates *candidates) {
  // The two sides go into an op of their own, so that they are easily thrown away.
  Builder b = builder_before(site->op);
  Op *draft = emit(&b, OP_KERNEL, NO_VALUES, NO_DIMS);
  enter_region(&b, body_of(draft));
  Unfolded u = unfold_product(&b, site->module, site->op);
  base.cost = cycles_of(site, u.right);
  propose_tiles(site, base, u.line_length, size_of(u.right, -1), candidates);
  op_erase(draft);
}

static Value *pack(Builder *b, const Site *site, const Schedule *schedule) {
  const Op *op = site->op;
  Unfolded u = unfold_product(b, site->module, op);
  Value *panels = cut_into_panels(b, site->constants, u.right, 1,
                                  tile_width(site->target, op, schedule->vectors),
                                  multiply_depth(schedule->multiply));
  Value *y = emit_value(b, OP_PRODUCT, VALUES(u.left, panels), u.padding, result(op, 0)->type);
  if (has_attr(op, "small_weights")) set_flag(y->op, "small_weights");
  return y;
}

// --- In a kernel

/// The largest number that divides `count` and is at most `most`.
static int64_t largest_factor(int64_t count, int64_t most) {
  int64_t factor = max_int(min_int(most, count), 1);
  while (count % factor) factor--;
  return factor;
}

static void choose_blocks(const Site *site, const Contraction *c, Schedule *s) {
  Context *ctx = c->op->ctx;
  const Schedule *given = &site->given;
  int64_t width =
      c->is_packed ? packed_width(c->op, s->multiply) : tile_width(site->target, c->op, s->vectors);
  int64_t bytes = element_bytes(element_of(result(c->op, 0))), l2 = site->target.l2_bytes;
  int64_t depth = typical_size(site->module, shape_product(ctx, c->depth.sizes));
  int64_t columns = typical_size(site->module, c->columns), row_bytes = depth * bytes;

  // A panel that is computed as it is needed, as narrow weights are widened, stays closest.
  int64_t room = c->is_packed && !c->is_stored ? site->target.l1_bytes / 2 : l2 / 4;
  s->depth_block = given_or(given->depth_block, max_int(room / (width * bytes), 1));
  DepthBlocks split = block_depth(c, s->depth_block);
  if (shape_static_count(split.steps.sizes) > 0)
    s->depth_block = shape_static_count(split.steps.sizes);

  // Otherwise each task reads or computes its right side anew.
  bool shares_panels = c->is_stored && !split.blocks.sizes.rank;
  const Dim *panels = dim_ceildiv_int(c->columns, width);
  // A single tile of rows reads no panel twice, so its blocks need only be worth a task.
  const Dim *all_rows = dim_mul(shape_product(ctx, c->lines.sizes), c->line_length);
  int64_t block_bytes = all_rows->range.high <= s->height ? site->target.l1_bytes : l2 / 5;
  s->panel_block =
      shares_panels && dim_is_constant(panels)
          ? largest_factor(panels->constant,
                           given_or(given->panel_block, block_bytes / (row_bytes * width)))
          : 1;

  // A shallow right side is packed several panels at a time, so that both it and the result are
  // met in runs long enough to prefetch.
  if (!c->is_packed && !split.blocks.sizes.rank) {
    int64_t fit = min_int(l2 / 16 / (row_bytes * width), MOST_PACKED_PANELS);
    s->panel_block = min_int(given_or(given->panel_block, fit), panels->range.high);
    s->panel_block = min_int(max_int(s->panel_block, 1), MOST_PACKED_PANELS);
  }

  int64_t rows = max_int(l2 / 4 / row_bytes, 1);
  if (!shares_panels || row_bytes * columns > l2 / 2)
    rows = min_int(max_int(rows, ROWS_TO_AMORTIZE_WEIGHTS), 2 * (int64_t)ROWS_TO_AMORTIZE_WEIGHTS);
  s->row_block = given_or(given->row_block, rows);
  // From this many on, a thread's own rows weigh more than all the weights.
  s->thread_rows = given_or(given->thread_rows, 2 * depth * columns / (depth + columns));
  int64_t tiles = max_int(ceil_div(SMALLEST_TASK, depth * s->height * width * s->panel_block),
                          shares_panels ? 1 : TILES_TO_AMORTIZE_RIGHT);
  s->task_rows = given_or(given->task_rows, tiles * s->height);
  s->tasks = given_or(s->tasks, TASKS_PER_WORKER);
}

static void propose(const Site *site, Candidates *candidates) {
  Schedule base = {.multiply = choose_multiply(site), .cost = 1};
  base.resident = site->given.resident || (site->constants && stays_resident(site));
  if (site->constants) {
    propose_layouts(site, base, candidates);
    return;
  }
  Contraction c;
  read_contraction(site->op, &c);
  if (!c.is_packed && !dim_is_constant(c.line_length) && c.line_length->range.low <= FEW_VECTORS &&
      read_thin(site->op).side) {
    base.thin_rows = min_int(given_or(site->given.thin_rows, FEW_VECTORS), FEW_VECTORS);
    plan_thin(site, &base);
  }
  int first = candidates->count;
  propose_tiles(site, base, c.line_length, c.columns, candidates);
  for (int k = first; k < candidates->count; k++) choose_blocks(site, &c, &candidates->items[k]);
}

const ScheduleKind direct_schedule = {"direct", objection, propose, pack, .can_round = true};
