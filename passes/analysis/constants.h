// Which tensors can be computed at compile time.
#pragma once

#include "ir/op.h"

/// A zeroed one is ready. It remembers its answers, so the graph should only grow meanwhile.
typedef struct Constants {
  Map sizes;
} Constants;

/// Judges one op, after the ops that it depends on.
void note_constants(Constants *constants, const Op *op);

bool is_constant(const Constants *constants, const Value *value);
/// Whether a constant is so much larger than what it is computed from that it is left to run time.
bool stays_narrow(const Constants *constants, const Value *value);
/// Whether a constant tensor would be, with elements of another type.
bool outgrows_source(const Constants *constants, const Value *value, Element element);
/// For a tensor of static shape. It saturates.
int64_t tensor_bytes(const Value *value);
