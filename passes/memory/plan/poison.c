// A debugging aid: code that reads a buffer before writing it, or after its end, gets NaNs.
#include "passes/memory/plan/planner.h"
#include "passes/memory/size_bound.h"

/// All ones is a NaN in nearly every float type, and -1 as an integer.
static void fill(Builder b, Value *buffer) {
  const Dim *count = buffer_bytes(buffer);
  const Type *type = buffer_type(b.ctx, U8, SHAPE(count));
  Value *bytes = emit_value(&b, OP_SUBVIEW, VALUES(buffer), DIMS(number(&b, 0)), type);
  Value *ones = constant_int(&b, scalar_type(b.ctx, U8), UINT8_MAX);
  For loop = begin_count(&b, LOOP_SERIAL, count);
  store(&b, ones, bytes, SHAPE(loop.i));
  end_for(&b, loop, NO_VALUES);
}

void poison_buffer(const Buffer *buffer) {
  if (!buffer->first_op) return;
  fill(builder_before(buffer->first_op), result(buffer->alloc, 0));
  fill(builder_after(buffer->last_op), result(buffer->alloc, 0));
}
