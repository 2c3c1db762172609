// lower: turns the tensor ops in each kernel into loops over scalars.
//
//   %t = buffer.read %x              loop.for [0, n] {kind = independent} (%i) {
//   %e = exp %t {root}         =>      %t = loop.load %x [i] : f32
//   buffer.write %e, %y                %e = exp %t : f32
//                                      loop.store %e, %y [i]
//                                    }
//
// Products get schedules of their own, around the register tile of `tile.c`. They too are scalar
// code here, with loops marked for `vectorize` and `unroll`.
#include "passes/lower/lowering.h"
#include "passes/lower/tile_shape.h"
#include "passes/passes.h"

enum { OPTION_SCHEDULES };

/// The stage that starts at `root`. `next` becomes the product at which it ends, if there is one.
static Stage find_stage(Op *root, Op **next) {
  Stage stage = {open_domain(root), {0}};
  *next = NULL;
  for (Op *op = root->next; op; op = op->next) {
    if (is_anchor(op)) *next = op;
    if (op->results.count == 1 && !is_recomputed(op)) place_op(&stage.domain, op);
    if (op->kind != OP_WRITE || !position_in(&stage.domain, operand(op, 0))) continue;
    Storage storage = {operand(op, 1), identity_index(op->ctx, rank_of(operand(op, 1)))};
    PUSH(op->ctx->arena, stage.outputs, (Output){operand(op, 0), storage});
  }
  return stage;
}

static bool emit_schedule(Lowering *l, const Stage *stage, bool wanted) {
  Op *root = stage->domain.root;
  if (root->kind == OP_WINOGRAD) {
    emit_winograd(l, stage);
    return true;
  }
  if (root->kind == OP_PRODUCT || (root->kind == OP_MATMUL && wanted))
    return emit_product(l, stage);
  return wanted && is_depthwise(root) && emit_depthwise(l, stage);
}

static void lower_root(Lowering *l, Op *root, int writes, bool schedules) {
  Op *second, *third = NULL;
  Stage stage = find_stage(root, &second), last = second ? find_stage(second, &third) : stage;
  l->b.location = root->location;
  l->target.l1_bytes = (int)(l->target.l1_bytes * hint_of(root, "cache", 100, 1000) / 100);
  l->target.l2_bytes = (int)(l->target.l2_bytes * hint_of(root, "cache", 100, 1000) / 100);
  if (third || last.outputs.count != writes)
    refuse(&l->b, "this kernel cannot be one loop nest: its results must follow from its {root}");
  else if (second && !emit_attention(l, &stage, &last))
    refuse(&l->b, "a kernel with two products must be attention: run pack-weights before fuse");
  else if (!second && !emit_schedule(l, &stage, schedules))
    emit_nest(l, &stage);
}

static bool is_tensor_op(const Op *op) {
  return op->kind == OP_WRITE ||
         (op->results.count && is_tensor(result(op, op->results.count - 1)->type));
}

static void lower_function(PassRun *run, Op *function) {
  Region *body = body_of(function);
  Lowering l = {
      .b = builder_before(body->last), .module = run->module, .target = target_of(run->module)};
  Op *root = NULL;
  int writes = 0;
  FOR_OPS (op, body) {
    if (has_attr(op, "root")) root = op;
    writes += op->kind == OP_WRITE;
    if (op->kind == OP_KERNEL || op->kind == OP_PROCEDURE)
      refuse(&l.b, "run bufferize before lower");
  }
  FOR_EACH (value, body->args)
    if (is_tensor(value->type)) refuse(&l.b, "run bufferize before lower");
  if (writes && !root) refuse(&l.b, "a kernel needs an op with the flag {root}");
  if (run->ctx->failed) return;

  lower_extracts(&l, function);
  if (root) lower_root(&l, root, writes, run->options[OPTION_SCHEDULES]);
  Ops ops = nested_ops(function);
  FOR_EACH (op, ops)
    if (is_tensor_op(op)) op_erase(op);
}

static void lower(PassRun *run) {
  FOR_OPS (function, body_of(run->module))
    if (body_of(function)->last) lower_function(run, function);
}

const Pass lower_pass = {
    .name = "lower",
    .summary = "Turn kernels into loops over scalars",
    .removes = DIALECT_GRAPH,
    .options = {{"schedules", 1, "use register tiles for matmul and depthwise convolution too"}},
    .run = lower,
};
