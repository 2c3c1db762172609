// outline-parallel: makes a function of each parallel loop's body, for the thread pool to call.
//
//   loop.for [0, n] {kind = parallel} (%i) {        abi.launch @f_task %x [0, n, n]
//     %w = loop.worker : index                 =>   ...
//     loop.store %v, %x [w * n + i]                 func @f_task(%i, %w, %n, %x) {
//   }                                                 loop.store %v, %x [w * n + i]
//
// A task keeps the promise that its buffers do not overlap, since it is given the buffers of its
// parent, not views of them.
#include "dialect/loop.h"
#include "ir/clone.h"
#include "passes/passes.h"

static bool is_parallel(const Op *op) {
  return op->kind == OP_FOR && loop_kind(op) == LOOP_PARALLEL;
}

static bool is_cheaper_inside(const Value *value) {
  return defined_by(value, OP_SUBVIEW) || defined_by(value, OP_CONSTANT) ||
         defined_by(value, OP_WEIGHT);
}

static Value *copy_in(Builder *b, const Op *loop, Mapping *copies, Value *value) {
  if (!is_cheaper_inside(value) || is_defined_inside(value, loop)) return value;
  if (mapped_value(copies, value) == value) {
    FOR_EACH (source, value->op->operands) copy_in(b, loop, copies, source);
    clone_op(b, value->op, copies);
  }
  return mapped_value(copies, value);
}

/// Gives the loop its own copies of the views and constants that it uses.
static void copy_definitions_in(Op *loop) {
  Mapping copies = {.ctx = loop->ctx};
  Builder b = builder_at_start(body_of(loop));
  FOR_NESTED (op, loop) {
    FOR_EACH (value, op->operands) {
      Value *own = copy_in(&b, loop, &copies, value);
      if (own != value) set_operand(op, value_at, own);
    }
  }
}

static bool may_overlap(const Op *function, Values captured) {
  if (has_attr(function, "may_alias") || has_attr(function, "entry")) return true;
  FOR_EACH (value, captured) {
    bool is_distinct = value->region == body_of(function) || defined_by(value, OP_LOCAL) ||
                       defined_by(value, OP_ALLOC);
    if (is_buffer(value->type) && !is_distinct) return true;
  }
  return false;
}

/// A bound of a symbol of the task, which can mention nothing from outside.
static const Dim *constant_bound(Context *ctx, int64_t end) {
  return end == UNBOUNDED_BELOW || end == UNBOUNDED_ABOVE ? NULL : dim_constant(ctx, end);
}

static const Dim *add_task_symbol(Op *task, const char *name, Interval range) {
  Context *ctx = task->ctx;
  return add_symbol_arg(body_of(task), name, constant_bound(ctx, range.low),
                        constant_bound(ctx, range.high));
}

static void outline(Op *module, Op *loop) {
  Context *ctx = loop->ctx;
  Op *function = enclosing(loop, OP_FUNC);
  if (loop->operands.count) {
    fail(ctx, loop->location, "a parallel loop cannot carry values");
    return;
  }
  copy_definitions_in(loop);

  Op *task = op_create(ctx, op_info(OP_FUNC), loop->location);
  insert_function(module, task, arena_printf(ctx->arena, "%s_task", function->symbol), function);
  Mapping mapping = {.ctx = ctx};
  Value *variable = loop_variable(loop);
  map_symbol(&mapping, variable,
             add_task_symbol(task, variable->name, dim_symbol(variable)->range));
  const Dim *worker = add_task_symbol(task, "worker", (Interval){0, INT32_MAX - 1});
  Ops body = nested_ops(loop);
  Captures captures = find_captures(loop);
  FOR_EACH (op, body) {
    if (op->kind != OP_WORKER) continue;
    map_symbol(&mapping, result(op, 0), worker);
    op_erase(op);
  }
  add_capture_args(body_of(task), captures, &mapping);
  if (may_overlap(function, captures.values)) set_flag(task, "may_alias");

  Builder b = builder_at_end(body_of(task));
  clone_body(&b, body_of(loop), &mapping);
  emit(&b, OP_RETURN, NO_VALUES, NO_DIMS);

  b = builder_before(loop);
  Op *launch = emit(&b, OP_ABI_LAUNCH, captures.values, DIMS(loop_begin(loop), loop_end(loop)));
  launch->symbol = task->symbol;
  FOR_EACH (symbol, captures.symbols) add_dim(launch, dim_symbol(symbol));
  op_erase(loop);
}

static void run(PassRun *run) {
  Ops loops = {0};
  FOR_NESTED (op, run->module) {
    if (!is_parallel(op)) continue;
    if (loops.count && is_inside(op, loops.items[loops.count - 1]))
      fail(run->ctx, op->location, "a parallel loop cannot be inside another");
    PUSH(run->ctx->arena, loops, op);
  }
  FOR_EACH (loop, loops) {
    if (!run->ctx->failed) outline(run->module, loop);
  }
}

const Pass outline_parallel_pass = {
    .name = "outline-parallel",
    .summary = "Turn each parallel loop into a task function and a launch",
    .takes = AT(LOOP),
    .run = run,
};
