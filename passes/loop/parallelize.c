// parallelize: divides each outermost nest of independent loops into tasks for the thread pool.
//
//   for i < n {independent}: ...    =>    for t < ceil(n / chunk) {parallel}:
//                                           for i in chunk t {independent}: ...
//
// A task is worth a few microseconds, whatever the sizes turn out to be, so a small nest is one
// task and never wakes a thread. No sum is divided, so results do not depend on the threads.
#include "dialect/target.h"
#include "ir/remark.h"
#include "passes/loop/nest.h"
#include "passes/passes.h"
#include "support/integer.h"

enum { OPTION_TASK_WORK, VECTOR_MULTIPLE = 32 };

/// About how many scalar operations the region takes, as a number.
static int64_t estimate_work(const Op *module, const Region *region) {
  enum { MOST = 1 << 30 };
  int64_t work = 0;
  FOR_OPS (op, region) {
    int64_t inner = 0, trips = op->kind == OP_LOOP ? 16 : 1;
    for (int k = 0; k < op->info->regions; k++)
      inner = max_int(inner, estimate_work(module, &op->regions[k]));
    if (op->kind == OP_FOR) trips = typical_size(module, dim_sub(loop_end(op), loop_begin(op)));
    work = min_int(work + min_int(trips, MOST) * inner + scalar_cost(op), MOST);
  }
  return max_int(work, 1);
}

/// Whether `vectorize` may want this loop, so that its chunks should be whole vectors.
static bool is_vector_candidate(const Op *loop) {
  if (contains_loop(loop, LOOP_INDEPENDENT)) return false;
  FOR_NESTED (op, loop) {
    const Dim *stride = access_stride(op, loop);
    if (op->kind == OP_LOAD && stride && dim_is(stride, 1)) return true;
  }
  return !contains_loop(loop, LOOP_REDUCTION);
}

static void divide_nest(const Op *module, PerfectNest nest, int64_t task_work) {
  // Cut the outermost loop whose iterations are smaller than a task.
  int cut = 0;
  while (cut < nest.depth - 1 && estimate_work(module, body_of(nest.loops[cut])) > task_work) cut++;
  int64_t chunk = ceil_div(task_work, estimate_work(module, body_of(nest.loops[cut])));
  const Dim *size = nest.sizes.at[cut];
  if (dim_is_constant(size) && size->constant)
    chunk = ceil_div(size->constant, ceil_div(size->constant, chunk));
  if (is_vector_candidate(nest.loops[cut])) chunk = round_up(chunk, VECTOR_MULTIPLE);
  nest.depth = cut + 1;
  Shape tasks = shape_join(shape_slice(nest.sizes, 0, cut), SHAPE(dim_ceildiv_int(size, chunk)));

  Builder b = builder_before(nest.loops[0]);
  const Dim *count = shape_product(b.ctx, tasks);
  if (count->range.high <= 1) return;
  For task = begin_count(&b, LOOP_PARALLEL, count);
  Index index = name_position(&b, task.i, tasks);
  For inner = begin_count(&b, LOOP_INDEPENDENT, piece_size(size, chunk, index.at[cut]));
  index.at[cut] = dim_add(dim_mul_int(index.at[cut], chunk), inner.i);
  clone_nest_body(&b, &nest, index, NO_VALUES);
  end_for(&b, inner, NO_VALUES);
  end_for(&b, task, NO_VALUES);
  op_erase(nest.loops[0]);
}

/// Why a loop that is worth several tasks has none, or NULL.
static const char *why_serial(const PassRun *run, const Op *loop) {
  enum { FEWEST_TASKS = 4 };
  if (loop_kind(loop) == LOOP_PARALLEL || contains_loop(loop, LOOP_PARALLEL) ||
      enclosing(loop, OP_FOR))
    return NULL;
  int64_t trips = typical_size(run->module, dim_sub(loop_end(loop), loop_begin(loop)));
  if (trips <
      FEWEST_TASKS * run->options[OPTION_TASK_WORK] / estimate_work(run->module, body_of(loop)))
    return NULL;
  if (loop_kind(loop) == LOOP_REDUCTION) return "it reduces to one value";
  return loop_kind(loop) == LOOP_SERIAL ? "its steps must run in order" : NULL;
}

static void parallelize_region(const PassRun *run, Region *region) {
  FOR_OPS (op, region) {
    LoopKind kind = op->kind == OP_FOR ? loop_kind(op) : LOOP_SERIAL;
    if (kind == LOOP_INDEPENDENT && dim_is(loop_begin(op), 0) && !contains_loop(op, LOOP_PARALLEL))
      divide_nest(run->module, perfect_nest(op), max_int(run->options[OPTION_TASK_WORK], 1));
    else if (kind == LOOP_SERIAL)
      for (int k = 0; k < op->info->regions; k++) parallelize_region(run, &op->regions[k]);
  }
}

static void parallelize(PassRun *run) {
  parallelize_region(run, body_of(run->module));
  FOR_NESTED (op, run->module) {
    const char *why = op->kind == OP_FOR ? why_serial(run, op) : NULL;
    if (why) remark(op, "runs on one thread: %s", why);
  }
}

const Pass parallelize_pass = {
    .name = "parallelize",
    .summary = "Divide independent loops into tasks for the thread pool",
    .takes = AT(LOOP),
    .options = {{"grain", 1 << 17, "scalar operations in a task"}},
    .run = parallelize,
};
