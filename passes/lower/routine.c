#include "passes/lower/routine.h"

#include "passes/analysis/twins.h"

Routine begin_routine(Lowering *l) {
  Routine r = {l, l->b, .function = op_create(l->b.ctx, op_info(OP_FUNC), l->b.location)};
  l->b = builder_at_end(body_of(r.function));
  return r;
}

const Dim *routine_size(Routine *r, const char *name, const Dim *size, const Dim *least) {
  PUSH(size->ctx->arena, r->sizes, size);
  return add_symbol_arg(body_of(r->function), name, least, NULL);
}

Value *routine_buffer(Routine *r, const char *name, Value *buffer, Shape shape) {
  Context *ctx = r->function->ctx;
  PUSH(ctx->arena, r->buffers, buffer);
  Value *inside = add_arg(body_of(r->function), buffer_type(ctx, element_of(buffer), shape));
  inside->name = name;
  return inside;
}

void end_routine(Routine *r, const char *name) {
  Lowering *l = r->l;
  emit(&l->b, OP_RETURN, NO_VALUES, NO_DIMS);
  l->b = r->caller;
  Op *owner = l->b.region->owner,
     *kernel = owner->kind == OP_FUNC ? owner : enclosing(owner, OP_FUNC);
  Op *shared = share_function(parent_op(kernel), l->routines, r->function, name, kernel);
  call(&l->b, shared, r->sizes, r->buffers);
}
