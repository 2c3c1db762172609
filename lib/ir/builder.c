#include "ir/builder.h"

Builder builder_before(Op *op) { return (Builder){op->ctx, op->parent, op, op->location}; }
Builder builder_after(Op *op) { return (Builder){op->ctx, op->parent, op->next, op->location}; }

Builder builder_at_start(Region *region) {
  return (Builder){region->owner->ctx, region, region->first, region->owner->location};
}

Builder builder_at_end(Region *region) {
  return (Builder){region->owner->ctx, region, NULL, region->owner->location};
}

void enter_region(Builder *b, Region *region) {
  b->region = region;
  b->before = NULL;
}

void leave_op(Builder *b, Op *op) {
  b->region = op->parent;
  b->before = op->next;
}

Op *insert_op(Builder *b, const OpInfo *info, Values operands, Dims dims) {
  Op *op = op_create(b->ctx, info, b->location);
  FOR_EACH (value, operands) add_operand(op, value);
  FOR_EACH (dim, dims) add_dim(op, dim);
  op_insert(op, b->region, b->before);
  return op;
}

Value *refuse(Builder *b, const char *pattern, ...) {
  va_list values;
  va_start(values, pattern);
  fail_with(b->ctx, FAULT_INPUT, b->location, pattern, values);
  va_end(values);
  return b->ctx->poison;
}
