// A tile of h rows and v vectors keeps h * v sums in registers. Each step along the depth loads v
// vectors, broadcasts h scalars, and does h * v multiply-adds.
#include "passes/lower/tile_shape.h"

#include <math.h>

#include "support/integer.h"

enum {
  MOST_VECTORS = 4,
  TALLEST = 14,
  TALLEST_RAGGED = 8, // every shorter height needs code of its own
  MANY_ROWS = 840,    // what an unknown number counts as: every height up to 8 divides it
};

bool adds_apart(Target target, Element part) {
  return (part == I16 || part == U8) && !target_has_dot(target, U8);
}

Target target_for_parts(Target target, Element part) {
  target.registers -= adds_apart(target, part);
  return target;
}

static int tallest_fit(Target target, int vectors) {
  return (int)max_int((target.registers - vectors - 1) / vectors, 1);
}

bool fills_registers(Target target, int height, int vectors) {
  return (height + 1) * vectors + 1 >= target.registers;
}

/// Cycles per step. A core starts two multiply-adds in each and has their results four later. It
/// takes in about three instructions, since it may be shared, and 28 bytes from its second cache.
static double step_cycles(Target target, int64_t height, int vectors) {
  double products = (double)(height * vectors);
  double instructions =
      products + (double)height + vectors + (fills_registers(target, (int)height, vectors) ? 5 : 3);
  double bytes = vectors * target.vector_bits / 8.0;
  return fmax(fmax(products / 2, 4), fmax(instructions / 3, bytes / 28));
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

static double rows_cycles(Target target, int64_t rows, int height, int vectors) {
  int64_t tiles = ceil_div(rows, height), base = rows / tiles, extra = rows % tiles;
  return (double)extra * step_cycles(target, base + 1, vectors) +
         (double)(tiles - extra) * step_cycles(target, base, vectors);
}

int shortest_tile(const Dim *rows, int height) {
  int64_t factor = known_factor(rows), least = max_int(factor, rows->range.low);
  if (factor % height == 0) return height;
  if (dim_is_constant(rows)) return (int)(least / ceil_div(least, height));
  least = min_int(least, MANY_ROWS);
  return (int)(least * height / (least + height - 1));
}

int choose_tile_height(Target target, Element element, int width, const Dim *rows) {
  int vectors = (int)ceil_div(width, target_lanes(target, element)), best = 1;
  int64_t count = rows_to_plan_for(rows);
  int64_t tallest = min_int(min_int(tallest_fit(target, vectors), TALLEST), rows->range.high);
  for (int height = 2; height <= tallest; height++) {
    if (height > TALLEST_RAGGED && height - shortest_tile(rows, height) > 1) continue;
    if (rows_cycles(target, count, height, vectors) <
        0.995 * rows_cycles(target, count, best, vectors))
      best = height;
  }
  return best;
}

int choose_tile_width(Target target, Element element, const Dim *rows, const Dim *columns) {
  int lanes = target_lanes(target, element), best = 0;
  if (!dim_is_constant(columns)) return 2 * lanes;
  double least = 0;
  for (int vectors = MOST_VECTORS; vectors > 0; vectors--) {
    int width = vectors * lanes, height = choose_tile_height(target, element, width, rows);
    double cycles = (double)ceil_div(columns->constant, width) *
                    rows_cycles(target, rows_to_plan_for(rows), height, vectors);
    if (columns->constant % width) cycles *= 1.02; // the last panel needs code of its own
    if (best && cycles >= 0.97 * least) continue;
    least = cycles;
    best = width;
  }
  return best;
}

int64_t hint_of(const Op *op, const char *name, int64_t fallback, int64_t most) {
  return has_attr(op, name) ? max_int(min_int(get_int(op, name, 1), most), 1) : fallback;
}

int hinted_tile_width(const Op *op, Target target, const Dim *rows, const Dim *columns) {
  Element element = element_of(result(op, 0));
  int vectors = (int)hint_of(op, "vectors", 0, MOST_VECTORS);
  return vectors ? vectors * target_lanes(target, element)
                 : choose_tile_width(target, element, rows, columns);
}

int hinted_tile_height(const Op *op, Target target, int width, const Dim *rows) {
  Element element = element_of(result(op, 0));
  int64_t tallest = tallest_fit(target, (int)ceil_div(width, target_lanes(target, element)));
  return (int)hint_of(op, "height", choose_tile_height(target, element, width, rows),
                      min_int(min_int(tallest, TALLEST), rows->range.high));
}

static const Dim *least_symbol(const Atom *leaf, void *ctx) {
  return dim_constant(ctx, max_int(leaf->range.low, 1));
}

int64_t least_size(const Dim *size) { return dim_replace(size, least_symbol, size->ctx)->constant; }
