#include "passes/lower/tasks.h"

enum { FEW_ROUNDS = 4 }; // beyond which it matters little how full the last one is

static const Dim *count_of(Builder *b, Shape outer) {
  return dim_max_int(shape_product(b->ctx, outer), 1);
}

static const Dim *name_count(Builder *b, const char *name, const Dim *count) {
  return name_dim(b, name, dim_max_int(count, 1), number(b, 1), NULL);
}

/// Equal tasks run in rounds, of which the last may leave workers idle. Gives `more` pieces if the
/// rounds then take less time in all, and else `fewer`.
static const Dim *ends_sooner(Builder *b, Shape outer, const Dim *fewer, const Dim *more) {
  const Dim *workers = worker_count(b), *pieces[] = {fewer, more}, *rounds[2];
  for (int k = 0; k < 2; k++)
    rounds[k] =
        name_count(b, "rounds", dim_ceildiv(dim_mul(count_of(b, outer), pieces[k]), workers));
  const Dim *gain = dim_sub(dim_mul(rounds[0], more), dim_mul(rounds[1], fewer));
  return name_count(b, "better", dim_select(dim_step(dim_add_int(gain, -1)), more, fewer));
}

const Dim *pieces_to_balance(Builder *b, Shape outer, const Dim *most, const Dim *limit) {
  most = name_count(b, "most", most);
  for (int rounds = 1; rounds <= 3; rounds += 2) {
    const Dim *even = dim_floordiv(dim_mul_int(worker_count(b), rounds), count_of(b, outer));
    most = ends_sooner(b, outer, most, name_count(b, "more", dim_max(most, dim_min(even, limit))));
  }
  return most;
}

const Dim *fill_last_round(Builder *b, const Dim *count, const Dim *pieces, const Dim *limit) {
  const Dim *workers = worker_count(b);
  const Dim *places = dim_mul(dim_ceildiv(dim_mul(count, pieces), workers), workers);
  return dim_max(count, dim_min(dim_floordiv(places, pieces), limit));
}

Tasks divide_work(Lowering *l, Shape outer, const Dim *most) {
  Builder *b = &l->b;
  // A lone worker has nobody to share with, and pieces may repeat work, such as packing.
  const Dim *workers = worker_count(b), *is_shared = dim_min_int(dim_add_int(workers, -1), 1);
  const Dim *wanted =
      dim_ceildiv(dim_mul(dim_mul_int(workers, l->schedule.tasks), is_shared), count_of(b, outer));
  if (l->schedule.tasks <= FEW_ROUNDS) {
    wanted = name_count(b, "wanted", wanted);
    wanted = ends_sooner(b, outer, name_count(b, "fewer", dim_add_int(wanted, -1)), wanted);
  }
  return (Tasks){outer, .pieces = name_count(b, "pieces", dim_min(wanted, most))};
}

const Dim *divide_further(Builder *b, Tasks *tasks, int64_t size) {
  enum { TASKS_PER_HELPER = 6 };
  const Dim *count = dim_mul(count_of(b, tasks->outer), tasks->pieces);
  const Dim *wanted = dim_mul_int(dim_add_int(worker_count(b), -1), TASKS_PER_HELPER);
  wanted = dim_mul(dim_floordiv(wanted, count), dim_step(dim_add_int(count, -2)));
  const Dim *all = number(b, size);
  const Dim *length =
      name_dim(b, "length", dim_ceildiv(all, dim_max_int(wanted, 1)), number(b, 1), all);
  tasks->shares = name_dim(b, "shares", dim_ceildiv(all, length), number(b, 1), all);
  return length;
}

void begin_tasks(Builder *b, Tasks *tasks) {
  Shape all = shape_join(tasks->outer, SHAPE(tasks->pieces));
  if (tasks->shares) shape_push(&all, tasks->shares);
  tasks->loop = begin_count(b, LOOP_PARALLEL, shape_product(b->ctx, all));
  Index at = name_position(b, tasks->loop.i, all);
  tasks->at = shape_slice(at, 0, tasks->outer.rank);
  tasks->piece = at.at[tasks->outer.rank];
  tasks->share = tasks->shares ? at.at[all.rank - 1] : NULL;
}

void end_tasks(Builder *b, const Tasks *tasks) { end_for(b, tasks->loop, NO_VALUES); }

const Dim *piece_begin(const Dim *total, const Dim *pieces, const Dim *k) {
  return dim_floordiv(dim_mul(k, total), pieces);
}

Range name_piece(Builder *b, const Dim *total, const Dim *pieces, const Dim *k) {
  const Dim *zero = number(b, 0);
  Range piece = {name_dim(b, "begin", piece_begin(total, pieces, k), zero, total), NULL};
  piece.end = name_dim(b, "end", piece_begin(total, pieces, dim_add_int(k, 1)), zero, total);
  return piece;
}
