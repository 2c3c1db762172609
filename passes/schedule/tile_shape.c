// A tile of h rows and v vectors keeps h * v sums in registers. Each step along the depth loads v
// vectors, broadcasts h scalars, and does h * v multiply-adds.
#include "passes/schedule/tile_shape.h"

#include <math.h>

#include "ir/remark.h"
#include "support/integer.h"

enum {
  MOST_VECTORS = 4,
  TALLEST = 14,
  TALLEST_RAGGED = 8, // every shorter height needs code of its own
  MANY_ROWS = 840,    // what an unknown number counts as: every height up to 8 divides it
};

typedef struct Tiler {
  Target target;
  const Multiply *multiply;
  const Dim *rows;
} Tiler;

// --- Costs

static int tallest_fit(const Tiler *t, int vectors) {
  int64_t fit = (t->target.registers - t->multiply->spare_registers - vectors - 1) / vectors;
  return (int)max_int(min_int(min_int(fit, TALLEST), t->rows->range.high), 1);
}

bool fills_registers(Target target, const Multiply *multiply, int height, int vectors) {
  return (height + 1) * vectors + 1 >= target.registers - multiply->spare_registers;
}

static double step_cycles(const Tiler *t, int64_t height, int vectors) {
  const Costs *core = t->target.costs;
  double products = (double)(height * vectors), bytes = vectors * t->target.vector_bits / 8.0;
  // Loads that cannot start early hold up a step, unless its products are several instructions.
  bool stalls = !t->multiply->spare_registers &&
                fills_registers(t->target, t->multiply, (int)height, vectors);
  double instructions = products + (double)height + vectors + (stalls ? 5 : 3);
  return fmax(fmax(products / core->multiplies, core->multiply_latency),
              fmax(instructions / core->instructions, bytes / core->l2_bytes));
}

/// The largest number that is known to divide `d`.
static int64_t known_factor(const Dim *d) {
  int64_t factor = d->constant;
  for (int k = 0; k < d->count; k++) factor = gcd_int(factor, d->terms[k].coefficient);
  return factor;
}

static int64_t rows_to_plan_for(const Dim *rows) {
  int64_t factor = known_factor(rows);
  return dim_is_constant(rows) || factor >= TALLEST ? max_int(factor, 1) : MANY_ROWS;
}

static double rows_cycles(const Tiler *t, int height, int vectors) {
  int64_t rows = rows_to_plan_for(t->rows);
  int64_t tiles = ceil_div(rows, height), base = rows / tiles, extra = rows % tiles;
  return (double)extra * step_cycles(t, base + 1, vectors) +
         (double)(tiles - extra) * step_cycles(t, base, vectors);
}

static double tile_cycles(const Tiler *t, int height, int vectors, int lanes, const Dim *columns) {
  int64_t width = (int64_t)vectors * lanes;
  if (!dim_is_constant(columns)) return rows_cycles(t, height, vectors) / vectors;
  // A last panel that is narrower needs code of its own.
  return (double)ceil_div(columns->constant, width) * rows_cycles(t, height, vectors) *
         (columns->constant % width ? 1.02 : 1);
}

double overlapped_cycles(Target target, double multiplies, double bytes) {
  double computing = multiplies / (target.costs->multiplies * target_lanes(target, F32));
  double reading = bytes / target.costs->memory_bytes;
  return fmax(computing, reading) + fmin(computing, reading) / 4;
}

// --- Choices

int shortest_tile(const Dim *rows, int height) {
  int64_t factor = known_factor(rows), least = max_int(factor, rows->range.low);
  if (factor % height == 0) return height;
  if (dim_is_constant(rows)) return (int)(least / ceil_div(least, height));
  least = min_int(least, MANY_ROWS);
  return (int)(least * height / (least + height - 1));
}

static int best_height(const Tiler *t, int vectors) {
  int best = 1;
  for (int height = 2; height <= tallest_fit(t, vectors); height++) {
    if (height > TALLEST_RAGGED && height - shortest_tile(t->rows, height) > 1) continue;
    if (rows_cycles(t, height, vectors) < 0.995 * rows_cycles(t, best, vectors)) best = height;
  }
  return best;
}

static Tiler open_tiler(const Site *site, const Schedule *base, const Dim *rows) {
  if (rows) return (Tiler){site->target, base->multiply, rows};
  Value *many = value_create(scalar_type(site->op->ctx, INDEX));
  many->lower = dim_constant(site->op->ctx, 1);
  return (Tiler){site->target, base->multiply, dim_symbol(many)};
}

int choose_tile_height(const Site *site, const Schedule *base, int vectors, const Dim *rows) {
  Tiler t = open_tiler(site, base, rows);
  if (!site->given.height) return best_height(&t, vectors);
  return (int)min_int(site->given.height, tallest_fit(&t, vectors));
}

int choose_tile_vectors(const Site *site, const Schedule *base, const Dim *rows,
                        const Dim *columns) {
  if (!dim_is_constant(columns)) return 2;
  Tiler t = open_tiler(site, base, rows);
  int lanes = tile_width(site->target, site->op, 1), best = 0;
  double least = 0;
  for (int vectors = MOST_VECTORS; vectors > 0; vectors--) {
    double cycles = tile_cycles(&t, best_height(&t, vectors), vectors, lanes, columns);
    if (best && cycles >= 0.97 * least) continue;
    least = cycles;
    best = vectors;
  }
  return best;
}

int tile_width(Target target, const Op *op, int64_t vectors) {
  return (int)vectors * target_lanes(target, element_of(result(op, 0)));
}

int packed_width(const Op *op, const Multiply *multiply) {
  return (int)size_of(operand(op, 1), -1)->constant / multiply_depth(multiply);
}

const Multiply *choose_multiply(const Site *site) {
  const Op *op = site->op;
  Element left = element_of(operand(op, 0));
  if (site->rounding) return site->rounding;
  if (op->kind == OP_WINOGRAD) left = element_of(operand(op, 1));
  if (left == element_of(result(op, 0))) return &FMA;
  // Before they are packed, `split-outliers` has yet to make constant weights small.
  bool is_small = has_attr(op, "small_weights") ||
                  (site->constants && is_constant(site->constants, operand(op, 1)));
  const Multiply *given = site->given.multiply, *best = find_multiply(site->target, left, is_small);
  if (given && given->left == left && !given->sums_in_halves &&
      (is_small || !given->needs_small_weights) &&
      (!best || target_has_multiply(site->target, given)))
    return given;
  if (given) remark(op, "cannot multiply with %s", given->name);
  if (!best)
    remark(op, "is slow: the target has no instruction that multiplies %s", element_name(left));
  return best ? best : narrow_multiply(left);
}

// --- Candidates

/// What the cost model cannot tell apart from the best, and `tune` may try.
static void propose_blocks(Arena *arena, Schedule best, Candidates *candidates) {
  static const struct {
    int cache, tasks;
  } others[] = {{200, 0}, {50, 0}, {0, 2}, {0, 48}, {400, 0}};
  for (int k = 0; k < COUNT_OF(others); k++) {
    Schedule other = best;
    other.cache = given_or(best.cache, others[k].cache);
    other.tasks = given_or(best.tasks, others[k].tasks);
    other.cost *= 1.05;
    PUSH(arena, *candidates, other);
  }
}

void propose_tiles(const Site *site, Schedule base, const Dim *rows, const Dim *columns,
                   Candidates *candidates) {
  const Op *op = site->op;
  Tiler t = open_tiler(site, &base, rows);
  int lanes = tile_width(site->target, op, 1);
  int64_t fixed = op->kind == OP_PRODUCT || op->kind == OP_WINOGRAD
                      ? ceil_div(packed_width(op, base.multiply), lanes)
                      : min_int(site->given.vectors, MOST_VECTORS);
  base.cache = site->given.cache;
  base.tasks = site->given.tasks;
  base.vectors = given_or(fixed, choose_tile_vectors(site, &base, rows, columns));
  base.height = choose_tile_height(site, &base, (int)base.vectors, rows);
  PUSH(op->ctx->arena, *candidates, base);
  if (site->given.kind) return;

  double least = tile_cycles(&t, (int)base.height, (int)base.vectors, lanes, columns);
  for (int vectors = 1; vectors <= MOST_VECTORS; vectors++)
    for (int shorter = 0; shorter <= 2 * (vectors == base.vectors); shorter++) {
      Schedule other = base;
      other.vectors = vectors;
      other.height = choose_tile_height(site, &base, vectors, rows) - shorter;
      if (other.height < 1 || (fixed && vectors != fixed)) continue;
      other.cost *= fmax(tile_cycles(&t, (int)other.height, vectors, lanes, columns) / least, 1);
      PUSH(op->ctx->arena, *candidates, other);
    }
  propose_blocks(op->ctx->arena, base, candidates);
}
