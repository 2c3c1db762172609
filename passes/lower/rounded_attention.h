// The factors of attention's two products in pairs of i16, for a panel of queries along the lanes.
//
// Each key has a unit of its own, and so has its value, so none is affected by one that a mask
// hides. The values' units go into the weights, whose sum then bounds the second product.
#pragma once

#include "passes/lower/running.h"

/// Pairs of codes as i32, and the units that they count.
typedef struct Rounded {
  Value *pairs, *units;
} Rounded;

/// For all heads: keys as [head, key, size / 2], values as [head, key / 2, size], and their units
/// as [head, key]. All are one-dimensional.
typedef struct RoundedKeys {
  Rounded keys, values;
  const Dim *count; // of each head's keys, made even
} RoundedKeys;
RoundedKeys round_keys(Running *r);

/// The same keys, from an even position on.
Range from_even_key(Running *r, Range keys);

/// Both take rows of `width`, with `queries` in the first lanes, and give [rows / 2, width] and
/// [width].
Rounded round_queries(Running *r, Value *rows, int width, const Dim *queries);
/// `rows` has room for one more. The units of its keys' values start at `first`.
Rounded round_weights(Running *r, Value *rows, int width, const Dim *queries, const Dim *count,
                      Value *value_units, const Dim *first);
