#include "tune/mix.h"

#include <float.h>
#include <math.h>

static const double LEAST_GAIN = 1.03;

/// Each step takes the change that still fits and saves the most time for its noise.
double choose_mix(const Price *prices, int count, double noise, int32_t *mix) {
  double spent = 0;
  for (int k = 0; k < count; k++) mix[k] = F32;
  for (;;) {
    int product = -1, to = F32;
    double best = 0;
    for (int k = 0; k < count; k++)
      for (int p = INT16; p < PRECISION_COUNT; p++) {
        const Price *price = &prices[k];
        double added = price->noise[p] - price->noise[mix[k]];
        if (!isfinite(added) || spent + added > noise ||
            price->seconds[p] * LEAST_GAIN >= price->seconds[mix[k]])
          continue;
        double worth = (price->seconds[mix[k]] - price->seconds[p]) / fmax(added, DBL_MIN);
        if (worth <= best) continue;
        best = worth;
        product = k;
        to = p;
      }
    if (product < 0) return spent;
    spent += prices[product].noise[to] - prices[product].noise[mix[product]];
    mix[product] = to;
  }
}
