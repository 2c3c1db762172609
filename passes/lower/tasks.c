#include "passes/lower/tasks.h"

Tasks divide_work(Lowering *l, Shape outer, const Dim *most) {
  Builder *b = &l->b;
  // A lone worker has nobody to share with, and pieces may repeat work, such as packing.
  const Dim *workers = worker_count(b), *is_shared = dim_min_int(dim_add_int(workers, -1), 1);
  const Dim *wanted = dim_ceildiv(dim_mul(dim_mul_int(workers, l->schedule.tasks), is_shared),
                                  dim_max_int(shape_product(b->ctx, outer), 1));
  return (Tasks){outer, .pieces = name_dim(b, "pieces", dim_max_int(dim_min(wanted, most), 1),
                                           number(b, 1), NULL)};
}

void begin_tasks(Builder *b, Tasks *tasks) {
  Shape all = shape_join(tasks->outer, SHAPE(tasks->pieces));
  tasks->loop = begin_count(b, LOOP_PARALLEL, shape_product(b->ctx, all));
  Index at = name_position(b, tasks->loop.i, all);
  tasks->at = shape_slice(at, 0, tasks->outer.rank);
  tasks->piece = at.at[tasks->outer.rank];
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
