// parallelize: divides each outermost nest of independent loops into tasks for the thread pool.
//
//   for i < n {independent}: ...    =>    for t < ceil(n / chunk) {parallel}:
//                                           for i in chunk t {independent}: ...
//
// A task is worth a few microseconds, whatever the sizes turn out to be, so a small nest is one
// task and never wakes a thread. One that is worth only a few is cut finer where there are many
// workers. A long reduction is cut into chunks by its length alone, so
// results do not depend on the threads.
#include "dialect/target.h"
#include "ir/remark.h"
#include "passes/loop/nest.h"
#include "passes/passes.h"
#include "support/integer.h"

enum { OPTION_TASK_WORK, VECTOR_MULTIPLE = 32, FEWEST_TASKS = 4 };
enum {
  PLENTY = 64, // tasks, for any machine
  FINER = 4,   // times smaller are the chunks of a nest that may have fewer
  TASKS_PER_HELPER = 4,
};

static int64_t task_work_of(const PassRun *run) {
  return max_int(run->options[OPTION_TASK_WORK], 1);
}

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

/// A loop with another inside takes many vectors at a time, as far as that leaves enough tasks.
static int64_t chunk_multiple(const Op *loop, int64_t iterations) {
  enum { WIDEST = 4 * VECTOR_MULTIPLE, ENOUGH_TASKS = 4 };
  if (!contains_loop(loop, LOOP_REDUCTION) && !contains_loop(loop, LOOP_SERIAL))
    return (int64_t)VECTOR_MULTIPLE * odd_period(loop);
  int64_t multiple = WIDEST;
  while (multiple > VECTOR_MULTIPLE && iterations < ENOUGH_TASKS * multiple) multiple /= 2;
  return multiple;
}

/// Whether the count is made from that of the workers, so that each iteration is meant as a task.
static bool counts_workers(const Dim *count) {
  Values symbols = {0};
  dim_collect_symbols(count, &symbols);
  FOR_EACH (symbol, symbols)
    if (defined_by(symbol, OP_WORKERS)) return true;
  return false;
}

static const Dim *as_one(const Atom *leaf, void *ctx) {
  return dim_constant(ctx, max_int(leaf->range.low, 1));
}

/// A nest as chunks of one of its loops, for each position in those outside it.
typedef struct Chunks {
  int axis;
  int64_t length;
  Shape positions;
  const Dim *count;
} Chunks;

/// Cuts the outermost loop whose iterations are smaller than `work`.
static Chunks cut_nest(const Op *module, const PerfectNest *nest, int64_t work) {
  int cut = 0;
  while (cut < nest->depth - 1 && estimate_work(module, body_of(nest->loops[cut])) > work) cut++;
  int64_t chunk = ceil_div(work, estimate_work(module, body_of(nest->loops[cut])));
  const Dim *size = nest->sizes.at[cut];
  if (dim_is_constant(size) && size->constant)
    chunk = ceil_div(size->constant, ceil_div(size->constant, chunk));
  if (is_vector_candidate(nest->loops[cut]))
    chunk = round_up(chunk, chunk_multiple(nest->loops[cut], typical_size(module, size)));
  if (counts_workers(size)) chunk = 1;
  Shape positions =
      shape_join(shape_slice(nest->sizes, 0, cut), SHAPE(dim_ceildiv_int(size, chunk)));
  return (Chunks){cut, chunk, positions, shape_product(module->ctx, positions)};
}

static void emit_chunk(Builder *b, PerfectNest nest, Chunks chunks, const Dim *k) {
  nest.depth = chunks.axis + 1;
  Index index = name_position(b, k, chunks.positions);
  const Dim **at = &index.at[chunks.axis];
  For inner =
      begin_count(b, LOOP_INDEPENDENT, piece_size(nest.sizes.at[chunks.axis], chunks.length, *at));
  *at = dim_add(dim_mul_int(*at, chunks.length), inner.i);
  clone_nest_body(b, &nest, index, NO_VALUES);
  end_for(b, inner, NO_VALUES);
}

/// Each task takes a run of smaller chunks. There are as many tasks as the nest is worth, and if
/// that wakes the threads but would leave some of them idle, more.
static void emit_runs_of_chunks(Builder *b, PerfectNest nest, Chunks fine, const Dim *worth) {
  const Dim *helpers = dim_add_int(worker_count(b), -1), *one = number(b, 1);
  const Dim *count = name_dim(b, "chunks", fine.count, number(b, 0), NULL);
  const Dim *wanted =
      dim_mul(dim_mul_int(helpers, TASKS_PER_HELPER), dim_step(dim_add_int(worth, -2)));
  const Dim *tasks =
      name_dim(b, "tasks", dim_max(dim_min(dim_max(worth, wanted), count), one), one, NULL);
  For task = begin_count(b, LOOP_PARALLEL, tasks);
  const Dim *ends[2];
  for (int k = 0; k < 2; k++)
    ends[k] = name_dim(b, k ? "end" : "begin",
                       dim_floordiv(dim_mul(dim_add_int(task.i, k), count), tasks), number(b, 0),
                       fine.count);
  For chunk = begin_for(b, LOOP_SERIAL, ends[0], ends[1], NO_VALUES);
  emit_chunk(b, nest, fine, chunk.i);
  end_for(b, chunk, NO_VALUES);
  end_for(b, task, NO_VALUES);
}

static void divide_nest(const Op *module, PerfectNest nest, int64_t task_work) {
  Chunks chunks = cut_nest(module, &nest, task_work);
  Chunks fine = cut_nest(module, &nest, ceil_div(task_work, FINER));
  if (chunks.count->range.high <= 1) return;
  Builder b = builder_before(nest.loops[0]);
  if (fine.count != chunks.count && dim_replace(chunks.count, as_one, b.ctx)->constant < PLENTY) {
    emit_runs_of_chunks(&b, nest, fine, chunks.count);
  } else {
    For task = begin_count(&b, LOOP_PARALLEL, chunks.count);
    emit_chunk(&b, nest, chunks, task.i);
    end_for(&b, task, NO_VALUES);
  }
  op_erase(nest.loops[0]);
}

// --- Reductions

static bool is_worth_tasks(const PassRun *run, const Op *loop) {
  int64_t trips = typical_size(run->module, dim_sub(loop_end(loop), loop_begin(loop)));
  return trips >= FEWEST_TASKS &&
         trips / 2 >= task_work_of(run) / estimate_work(run->module, body_of(loop));
}

/// Each task reduces a chunk to a partial result, and those are then combined.
static void divide_reduction(const PassRun *run, Op *loop) {
  PerfectNest nest = perfect_nest(loop);
  const Op *combining =
      nest.depth && loop->operands.count == 1 ? combining_op(nest.loops[nest.depth - 1], 0) : NULL;
  if (!combining || operand(loop, 0)->type->kind != TYPE_SCALAR) return;
  int64_t chunk = ceil_div(task_work_of(run), estimate_work(run->module, body_of(loop)));
  if (nest.depth == 1) chunk = round_up(chunk, 2 * chunk_multiple(loop, chunk));
  const Dim *count = dim_ceildiv_int(nest.sizes.at[0], chunk);
  if (count->range.high < FEWEST_TASKS) return;
  nest.depth = 1;

  Builder b = builder_before(loop);
  Value *initial = operand(loop, 0);
  OpKind combiner = combiner_of(combining);
  Value *partials = alloc_buffer(&b, element_of(initial), SHAPE(count));
  For task = begin_count(&b, LOOP_PARALLEL, count);
  Value *identity = constant(&b, initial->type, identity_of(combiner, element_of(initial)));
  For inner = begin_for(&b, LOOP_REDUCTION, number(&b, 0),
                        piece_size(nest.sizes.at[0], chunk, task.i), VALUES(identity));
  Values next = clone_nest_body(&b, &nest, SHAPE(dim_add(dim_mul_int(task.i, chunk), inner.i)),
                                inner.carried);
  store(&b, end_for(&b, inner, next).items[0], partials, SHAPE(task.i));
  end_for(&b, task, NO_VALUES);

  For last = begin_for(&b, LOOP_REDUCTION, number(&b, 0), count, VALUES(initial));
  Value *partial = load(&b, partials, SHAPE(last.i));
  Value *total =
      emit_value(&b, combiner, VALUES(partial, last.carried.items[0]), NO_DIMS, initial->type);
  if (has_attr(combining, "ignores_nan")) set_flag(total->op, "ignores_nan");
  replace_loop(loop, end_for(&b, last, VALUES(total)));
}

/// Whether the nest may be a row or two, each with a long reduction, as a softmax over a vocabulary
/// is.
static bool may_have_few_rows(const PassRun *run, const PerfectNest *nest) {
  const Dim *rows = shape_product(run->ctx, nest->sizes);
  if (dim_replace(rows, as_one, run->ctx)->constant >= FEWEST_TASKS) return false;
  FOR_OPS (op, nest_body(nest))
    if (op->kind == OP_FOR && loop_kind(op) == LOOP_REDUCTION && is_worth_tasks(run, op))
      return true;
  return false;
}

static void parallelize_region(const PassRun *run, Region *region);

/// Too few rows are taken one after another, and the loops within each are divided.
static void divide_few_rows(const PassRun *run, PerfectNest nest) {
  Builder b = builder_before(nest.loops[0]);
  Op *branch =
      begin_if(&b, holds_le(&b, shape_product(b.ctx, nest.sizes), number(&b, FEWEST_TASKS - 1)));
  Nest rows = begin_nest(&b, LOOP_SERIAL, nest.sizes, NO_VALUES);
  clone_nest_body(&b, &nest, rows.index, NO_VALUES);
  end_nest(&b, &rows, NO_VALUES);
  begin_else(&b, branch, NO_VALUES);
  op_insert(nest.loops[0], b.region, NULL);
  end_if(&b, branch, NO_VALUES);
  parallelize_region(run, body_of(branch));
}

// --- The pass

static void parallelize_region(const PassRun *run, Region *region) {
  FOR_OPS (op, region) {
    LoopKind kind = op->kind == OP_FOR ? loop_kind(op) : LOOP_SERIAL;
    if (kind == LOOP_SERIAL) {
      for (int k = 0; k < op->info->regions; k++) parallelize_region(run, &op->regions[k]);
    } else if (!dim_is(loop_begin(op), 0) || contains_loop(op, LOOP_PARALLEL)) {
      continue;
    } else if (kind == LOOP_INDEPENDENT) {
      PerfectNest nest = perfect_nest(op);
      if (may_have_few_rows(run, &nest)) divide_few_rows(run, nest);
      divide_nest(run->module, nest, task_work_of(run));
    } else if (kind == LOOP_REDUCTION && is_worth_tasks(run, op)) {
      divide_reduction(run, op);
    }
  }
}

static void parallelize(PassRun *run) {
  parallelize_region(run, body_of(run->module));
  FOR_NESTED (op, run->module) {
    if (op->kind != OP_FOR || enclosing(op, OP_FOR) || contains_loop(op, LOOP_PARALLEL) ||
        !is_worth_tasks(run, op))
      continue;
    if (loop_kind(op) == LOOP_SERIAL) remark(op, "runs on one thread: its steps must run in order");
    if (loop_kind(op) == LOOP_REDUCTION)
      remark(op, "runs on one thread: it is no plain reduction of one value");
  }
}

const Pass parallelize_pass = {
    .name = "parallelize",
    .summary = "Divide independent loops into tasks for the thread pool",
    .takes = AT(LOOP),
    .options = {{"grain", 1 << 17, "scalar operations in a task"}},
    .run = parallelize,
};
