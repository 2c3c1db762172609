// A place at which ops are inserted.
//
// C does not fix the order in which arguments are evaluated. So that the IR is the same under
// every C compiler, let at most one argument of a call insert ops.
#pragma once

#include "ir/op.h"

typedef struct cairn_builder {
  Context *ctx;
  Region *region;
  Op *before;               // NULL for the end of the region
  const Location *location; // given to new ops
} Builder;

/// These take the location from the op, or from the region's owner.
Builder builder_before(Op *op);
Builder builder_after(Op *op);
Builder builder_at_start(Region *region);
Builder builder_at_end(Region *region);

/// Moves to the end of `region`, and back out to just after `op`. The location stays.
void enter_region(Builder *b, Region *region);
void leave_op(Builder *b, Op *op);

/// Inserts an op as it is, with no results yet.
Op *insert_op(Builder *b, const OpInfo *info, Values operands, Dims dims);

/// Fails at the builder's location, and returns poison.
Value *refuse(Builder *b, const char *pattern, ...) PRINTF_LIKE(2, 3);

static inline const Dim *number(Builder *b, int64_t value) { return dim_constant(b->ctx, value); }
