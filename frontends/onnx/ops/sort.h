// The one sort behind TopK, Unique and whatever else ranks.
#pragma once

#include "frontends/onnx/compose.h"

/// x < y, where a NaN is above every number.
Value *is_below(Builder *b, Value *x, Value *y);

/// `keys` is [lines..., n, m]: in each line, n keys of m elements. Gives [lines..., count], the
/// positions of the first keys in order. Equal keys keep their order, and `count` is at most n.
Value *sort_keys(Builder *b, Value *keys, const Dim *count, bool descending);
