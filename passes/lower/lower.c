// lower: turns the tensor ops in each kernel into loops over scalars.
//
//   %t = buffer.read %x              loop.for [0, n] {kind = independent} (%i) {
//   %e = exp %t {root}         =>      %t = loop.load %x [i] : f32
//   buffer.write %e, %y                %e = exp %t : f32
//                                      loop.store %e, %y [i]
//                                    }
//
// Each kernel's {schedule} names its emitter. One that has none gets what `schedule` would give it.
// Register tiles too are scalar code here, with loops marked for `vectorize` and `unroll`.
#include "passes/lower/lowering.h"
#include "passes/passes.h"

enum { OPTION_SCHEDULES };

static const struct {
  const ScheduleKind *kind;
  void (*emit)(Lowering *l, const LoopBody *body);
} EMITTERS[] = {
#define SCHEDULE(id) {&id##_schedule, emit_##id},
#include "passes/schedule/kinds.def"
#undef SCHEDULE
};

LoopBody body_from(Op *root) {
  LoopBody body = {follow_root(root), {0}};
  for (Op *op = root->next; op; op = op->next) {
    if (op->kind != OP_WRITE || !position_in(&body.domain, operand(op, 0))) continue;
    Storage storage = {operand(op, 1), identity_index(op->ctx, rank_of(operand(op, 1)))};
    PUSH(op->ctx->arena, body.outputs, (Output){operand(op, 0), storage});
  }
  return body;
}

static void lower_root(PassRun *run, Lowering *l, Op *root, int writes) {
  Op *last = later_anchor(root);
  LoopBody body = body_from(root);
  l->b.location = root->location;
  if ((last ? body_from(last) : body).outputs.count != writes) {
    refuse(&l->b, "this kernel cannot be one loop nest: its results must follow from its {root}");
    return;
  }
  l->schedule =
      choose_schedule(&(Site){run->module, root, .is_plain = !run->options[OPTION_SCHEDULES]});
  for (int k = 0; k < COUNT_OF(EMITTERS); k++)
    if (EMITTERS[k].kind == l->schedule.kind) EMITTERS[k].emit(l, &body);
}

static bool is_tensor_op(const Op *op) {
  return op->kind == OP_WRITE ||
         (op->results.count && is_tensor(result(op, op->results.count - 1)->type));
}

static void lower_function(PassRun *run, Op *function, Map *routines) {
  Region *body = body_of(function);
  Lowering l = {
      .b = builder_before(body->last), .target = target_of(run->module), .routines = routines};
  Op *root = root_of(function);
  int writes = 0;
  FOR_OPS (op, body) {
    writes += op->kind == OP_WRITE;
  }
  FOR_EACH (value, body->args)
    if (is_tensor(value->type)) refuse(&l.b, "a function at the buffer level takes no tensors");
  if (writes && !root) refuse(&l.b, "a kernel needs an op with the flag {root}");
  if (run->ctx->failed) return;

  lower_extracts(&l, function);
  if (root) lower_root(run, &l, root, writes);
  Ops ops = nested_ops(function);
  FOR_EACH (op, ops)
    if (is_tensor_op(op)) op_erase(op);
}

static void lower(PassRun *run) {
  Map routines = {0};
  FOR_OPS (function, body_of(run->module))
    if (body_of(function)->last) lower_function(run, function, &routines);
}

const Pass lower_pass = {
    .name = "lower",
    .summary = "Turn kernels into loops over scalars",
    .takes = AT(BUFFER) | AT(LOOP),
    .leaves = LEVEL_LOOP,
    .options = {{"schedules", 1,
                 "give a kernel that has no schedule the best, and not plain loops"}},
    .run = lower,
};
