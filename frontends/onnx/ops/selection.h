// Sorting and compaction, which other families use too.
#pragma once

#include "frontends/onnx/compose.h"

/// The i64 positions of the `count` first elements along the last axis of x, in ascending or
/// descending order. Equal elements keep their order, and a NaN is the largest. `count` is at most
/// the size of that axis.
Value *sorted_positions(Builder *b, Value *x, const Dim *count, bool descending);

/// The i64 positions of the true elements of a list. Their count is a new symbol.
Value *true_positions(Builder *b, Value *flags);
