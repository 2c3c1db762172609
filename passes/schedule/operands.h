// Laying out the left side of a product, so that a register tile can read it where it lies.
#pragma once

#include "dialect/access.h"

/// x itself if strides can address it, or else a copy that keeps the order of its source.
Value *addressable(Builder *b, Value *x);
/// The same where the last axis must be dense.
Value *with_dense_channels(Builder *b, Value *x);
/// The same for the left side of `op`. Narrow elements are read several at a time, so they must lie
/// in their natural order.
Value *as_left_side(Builder *b, const Op *op, Value *x);
