// inline: replaces each call that passes or returns tensors by the body of its callee, so that
// fusion and memory planning see the whole graph. A callee that is marked {codegen} stays.
//
//   %y = call @twice %x [n] : tensor<[n], f32>    =>    %y = add %x, %x : tensor<[n], f32>
#include "dialect/core.h"
#include "ir/clone.h"
#include "passes/passes.h"

enum { MOST_CALLS = 100000, DEEPEST = 64 };

static bool has_tensor(Values values) {
  FOR_EACH (value, values)
    if (is_tensor(value->type)) return true;
  return false;
}

static void inline_calls(Op *module, Op *root, int depth, int *budget);

static void inline_call(Op *module, Op *op, int depth, int *budget) {
  const Region *body = body_of(find_function(module, op->symbol));
  if (!body->last || depth > DEEPEST || --*budget < 0) {
    fail(op->ctx, op->location, "@%s cannot be inlined: it has no body, or its calls go on too far",
         op->symbol);
    return;
  }
  Mapping inside = {.ctx = op->ctx};
  map_flow(&inside, body->args, op->dims, op->operands);
  Op *holder = op_create(op->ctx, op_info(OP_FUNC), op->location);
  Builder b = builder_at_end(body_of(holder));
  FOR_OPS (inner, body) clone_op(&b, inner, &inside);
  inline_calls(module, holder, depth + 1, budget);
  replace_by_region(op, body_of(holder));
}

static void inline_calls(Op *module, Op *root, int depth, int *budget) {
  Ops ops = nested_ops(root);
  FOR_EACH (op, ops)
    if (op->kind == OP_CALL && (has_tensor(op->operands) || has_tensor(op->results)) &&
        !op->ctx->failed && !has_attr(find_function(module, op->symbol), "codegen"))
      inline_call(module, op, depth, budget);
}

static void inline_all(PassRun *run) {
  int budget = MOST_CALLS;
  FOR_OPS (function, body_of(run->module)) inline_calls(run->module, function, 0, &budget);
}

const Pass inline_pass = {
    .name = "inline",
    .summary = "Replace calls on tensors by their callees' bodies",
    .takes = AT_ANY_LEVEL,
    .run = inline_all,
};
