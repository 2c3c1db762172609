// Which precision each product gets for a given noise: a knapsack with a choice of items.
#pragma once

#include "tune/tuner.h"

/// What a product takes at each precision, and the mean square that it then adds to the outputs.
typedef struct Price {
  double seconds[PRECISION_COUNT], noise[PRECISION_COUNT];
} Price;

/// Fills in a fast mix whose noises add up to at most `noise`, and returns their sum.
double choose_mix(const Price *prices, int count, double noise, int32_t *mix);
