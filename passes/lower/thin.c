// Emits the schedule `thin`. A task takes a block of the outputs at a time, sums them in scratch,
// and then runs the epilogue over them. The sums follow the matrix through memory:
//
//   along the depth:                             across it:
//     for a strip of outputs j:                    for a strip of steps k:
//       for k {reduction}:                           for j {independent}:
//         sum[j] += x[k] * matrix[j][k]                sum[j] += x[k] * matrix[k][j]
#include "passes/schedule/thin.h"

#include "passes/lower/tasks.h"
#include "support/integer.h"

enum {
  PAIR = 2,                // vectors that share each load of the matrix
  SMALLEST_TASK = 1 << 15, // elements of the matrix
  WHOLE_LINES = 64,        // outputs that stay in one task, so that threads share no cache line
};

typedef struct Block {
  Lowering *l;
  Thin thin;
  Index batch;
  const Dim *first, *count; // of its outputs
  Value *sums;              // [vectors, outputs]
} Block;

/// The element of an operand at step `k` of the depth, in its row or column `line`.
static Value *factor(const Block *block, int side, const Dim *line, const Dim *k) {
  Index at = shape_join(block->batch, side ? SHAPE(k, line) : SHAPE(line, k));
  Value *x = element(block->l, operand(block->thin.op, side), at);
  return cast(&block->l->b, x, element_of(block->sums));
}

static Value *of_vector(const Block *block, const Dim *vector, const Dim *k) {
  return factor(block, !block->thin.side, vector, k);
}

static Value *of_matrix(const Block *block, const Dim *output, const Dim *k) {
  return factor(block, block->thin.side, dim_add(block->first, output), k);
}

/// Neighbours that are written out side by side.
typedef struct Run {
  const Dim *first;
  int64_t length;
  For loop;
} Run;

/// Opens a loop over the whole runs of this length in `total`, or over the rest, singly.
static Run begin_runs(Builder *b, const Dim *total, int64_t length, bool is_rest) {
  const Dim *whole = dim_floordiv_int(total, length);
  For each = begin_count(b, LOOP_SERIAL, is_rest ? dim_mod_int(total, length) : whole);
  return is_rest ? (Run){dim_add(dim_mul_int(whole, length), each.i), 1, each}
                 : (Run){dim_mul_int(each.i, length), length, each};
}

static bool has_runs(const Dim *total, int64_t length, bool is_rest) {
  return !dim_is(is_rest ? dim_mod_int(total, length) : dim_floordiv_int(total, length), 0);
}

typedef void StripEmitter(const Block *block, Run vectors, Run strip);

static void emit_strips(const Block *block, const Dim *total, StripEmitter *emit_strip) {
  Builder *b = &block->l->b;
  const Schedule *s = &block->l->schedule;
  for (int is_rest = 0; is_rest < 2; is_rest++) {
    if (!has_runs(total, s->strip, is_rest)) continue;
    Run strip = begin_runs(b, total, s->strip, is_rest);
    int64_t height = is_rest ? 1 : PAIR;
    for (int is_odd = 0; is_odd < 2; is_odd++) {
      if (!has_runs(block->thin.vectors, height, is_odd)) continue;
      Run vectors = begin_runs(b, block->thin.vectors, height, is_odd);
      emit_strip(block, vectors, strip);
      end_for(b, vectors.loop, NO_VALUES);
    }
    end_for(b, strip.loop, NO_VALUES);
  }
}

static void sum_outputs(const Block *block, Run vectors, Run outputs) {
  Builder *b = &block->l->b;
  Values sums = {0}, next = {0};
  Value *zero = initial_total(b, block->thin.op);
  while (sums.count < vectors.length * outputs.length) PUSH(b->ctx->arena, sums, zero);
  For k = begin_for(b, LOOP_REDUCTION, number(b, 0), block->thin.depth, sums);
  FOR_EACH (sum, k.carried) {
    Value *x = of_vector(block, dim_add_int(vectors.first, sum_at / outputs.length), k.i);
    Value *weight = of_matrix(block, dim_add_int(outputs.first, sum_at % outputs.length), k.i);
    PUSH(b->ctx->arena, next, multiply_add(b, x, weight, sum));
  }
  sums = end_for(b, k, next);
  FOR_EACH (sum, sums)
    store(b, sum, block->sums,
          SHAPE(dim_add_int(vectors.first, sum_at / outputs.length),
                dim_add_int(outputs.first, sum_at % outputs.length)));
}

static void add_steps(const Block *block, Run vectors, Run steps) {
  Builder *b = &block->l->b;
  Values xs = {0};
  for (int k = 0; k < vectors.length * steps.length; k++)
    PUSH(b->ctx->arena, xs,
         of_vector(block, dim_add_int(vectors.first, k / steps.length),
                   dim_add_int(steps.first, k % steps.length)));
  For j = begin_count(b, LOOP_INDEPENDENT, block->count);
  for (int v = 0; v < vectors.length; v++) {
    Index at = SHAPE(dim_add_int(vectors.first, v), j.i);
    Value *sum = load(b, block->sums, at);
    for (int k = 0; k < steps.length; k++)
      sum = multiply_add(b, xs.items[v * steps.length + k],
                         of_matrix(block, j.i, dim_add_int(steps.first, k)), sum);
    store(b, sum, block->sums, at);
  }
  end_for(b, j, NO_VALUES);
}

static void clear_sums(const Block *block) {
  Builder *b = &block->l->b;
  Nest all = begin_nest(b, LOOP_INDEPENDENT, SHAPE(block->thin.vectors, block->count), NO_VALUES);
  store(b, initial_total(b, block->thin.op), block->sums, all.index);
  end_nest(b, &all, NO_VALUES);
}

static void emit_block(const Block *block, const LoopBody *body) {
  Lowering *l = block->l;
  Builder *b = &l->b;
  if (block->thin.is_along_depth) {
    emit_strips(block, block->count, sum_outputs);
  } else {
    clear_sums(block);
    emit_strips(block, block->thin.depth, add_steps);
  }
  Nest all = begin_nest(b, LOOP_INDEPENDENT, SHAPE(block->thin.vectors, block->count), NO_VALUES);
  const Dim *vector = all.index.at[0], *output = dim_add(block->first, all.index.at[1]);
  hold(l, result(block->thin.op, 0), load(b, block->sums, all.index));
  Index point = block->thin.side ? SHAPE(vector, output) : SHAPE(output, vector);
  emit_point(l, body, shape_join(block->batch, point));
  end_nest(b, &all, NO_VALUES);
}

void emit_thin(Lowering *l, const LoopBody *body) {
  Builder *b = &l->b;
  Thin thin = read_thin(body->domain.root);
  Shape shape = body->domain.shape;
  const Dim *zero = number(b, 0), *lines = dim_ceildiv_int(thin.outputs, WHOLE_LINES);
  const Dim *worthwhile = dim_floordiv_int(dim_mul(thin.outputs, thin.depth), SMALLEST_TASK);
  Tasks tasks = divide_work(l, shape_slice(shape, 0, shape.rank - 2), dim_min(lines, worthwhile));
  begin_tasks(b, &tasks);
  Range own = name_piece(b, lines, tasks.pieces, tasks.piece);
  const Dim *begin = dim_mul_int(own.begin, WHOLE_LINES);
  const Dim *count = dim_sub(dim_min(dim_mul_int(own.end, WHOLE_LINES), thin.outputs), begin);
  count = name_dim(b, "outputs", count, zero, thin.outputs);

  int64_t most = min_int(l->schedule.sum_block, max_int(thin.outputs->range.high, 1));
  Block block = {l, thin, .batch = tasks.at};
  Shape room = SHAPE(dim_min_int(thin.vectors, FEW_VECTORS), number(b, most));
  block.sums = alloc_buffer(b, element_of(result(thin.op, 0)), room);
  For each = begin_count(b, LOOP_SERIAL, dim_ceildiv_int(count, most));
  block.first = dim_add(begin, dim_mul_int(each.i, most));
  block.count = name_dim(b, "count", piece_size(count, most, each.i), zero, number(b, most));
  emit_block(&block, body);
  end_for(b, each, NO_VALUES);
  end_tasks(b, &tasks);
}
