// How far a model's outputs are from those that it gives in f32.
#pragma once

#include "cairn/runtime.h"

/// Of the worst output, as a share of its largest value. Infinite if anything but floats differs:
/// a shape, an integer, a string, or where the values are finite.
typedef struct Error {
  double largest;
  double mean_square; // is smooth, and adds up over independent causes
} Error;

Error error_between(const cairn_value *got, const cairn_value *wanted, int count);
