// A tile of h rows and v vectors keeps h * v sums in registers. Each step along the depth loads v
// vectors, broadcasts h scalars, and does h * v multiply-adds.
#include "passes/lower/tile_shape.h"

#include "support/integer.h"

enum {
  MOST_VECTORS = 4,
  TALLEST = 14,
  TALLEST_RAGGED = 8, // every shorter height needs code of its own
  FMA_LATENCY = 4,
};

static int tallest_fit(Target target, int vectors) {
  return (int)max_int((target.registers - vectors - 1) / vectors, 1);
}

/// Cycles per step, on a core that starts two loads and two multiply-adds in each.
static double step_cycles(int64_t height, int vectors) {
  if (!height) return 0;
  double busiest = (double)max_int(height * vectors, height + vectors + 1) / 2;
  return (busiest > FMA_LATENCY ? busiest : FMA_LATENCY) + 0.25;
}

int choose_tile_width(Target target, Element element, const Dim *columns) {
  int lanes = target_lanes(target, element), best = 2;
  if (!dim_is_constant(columns)) return best * lanes;
  double least = 0;
  for (int k = 0; k < MOST_VECTORS; k++) {
    int vectors = (k + 1) % MOST_VECTORS + 1; // 2 first: it wins ties, as it suits few rows too
    int64_t height = min_int(tallest_fit(target, vectors), TALLEST_RAGGED);
    double cycles = (double)ceil_div(columns->constant, (int64_t)vectors * lanes) *
                    step_cycles(height, vectors) / (double)height;
    if (k && cycles >= 0.96 * least) continue;
    least = cycles;
    best = vectors;
  }
  return best * lanes;
}

/// The largest number that is known to divide `d`.
static int64_t known_factor(const Dim *d) {
  int64_t factor = d->constant;
  for (int k = 0; k < d->count; k++) factor = gcd_int(factor, d->terms[k].coefficient);
  return factor;
}

int choose_tile_height(Target target, Element element, int width, const Dim *rows) {
  int vectors = (int)ceil_div(width, target_lanes(target, element));
  int fit = tallest_fit(target, vectors), best = (int)min_int(fit, TALLEST_RAGGED);
  int64_t count = known_factor(rows);
  if (count <= 0 || (!dim_is_constant(rows) && count < best - 1)) return best;

  // A tile that divides the rows needs no shorter one beside it, which is worth a little.
  double least = 0;
  for (int height = 1; height <= min_int(fit, TALLEST); height++) {
    bool divides = count % height == 0;
    if (!divides && height > TALLEST_RAGGED) continue;
    double cycles = (double)(count / height) * step_cycles(height, vectors) +
                    step_cycles(count % height, vectors);
    cycles *= divides ? (height > TALLEST_RAGGED ? 1.02 : 1) : 1.03;
    if (height > 1 && cycles >= least) continue;
    least = cycles;
    best = height;
  }
  return best;
}
