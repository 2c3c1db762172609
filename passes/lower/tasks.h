// Dividing a schedule's work into tasks for the thread pool.
#pragma once

#include "passes/lower/lowering.h"

/// One task for each piece of each position in `outer`.
typedef struct Tasks {
  Shape outer;
  const Dim *pieces;
  const Dim *shares; // of each piece, after `divide_further`

  // Between `begin_tasks` and `end_tasks`.
  For loop;
  Index at; // in `outer`
  const Dim *piece, *share;
} Tasks;

/// Cuts as many pieces, up to `most`, as give each worker the schedule's number of {tasks}, or
/// just under that if the workers then end as soon.
Tasks divide_work(Lowering *l, Shape outer, const Dim *most);
/// For `divide_work`: `most`, or more pieces up to `limit` where workers would otherwise be idle.
const Dim *pieces_to_balance(Builder *b, Shape outer, const Dim *most, const Dim *limit);
/// Raises a count of blocks, each cut into `pieces`, towards `limit` while that adds no round of
/// tasks.
const Dim *fill_last_round(Builder *b, const Dim *count, const Dim *pieces, const Dim *limit);
/// Where tasks are too few for the workers, but enough to wake them, cuts each into shares of
/// another axis of this size. Returns the length of a share.
const Dim *divide_further(Builder *b, Tasks *tasks, int64_t size);
void begin_tasks(Builder *b, Tasks *tasks);
void end_tasks(Builder *b, const Tasks *tasks);

/// Where piece `k` begins when `total` is divided evenly.
const Dim *piece_begin(const Dim *total, const Dim *pieces, const Dim *k);
Range name_piece(Builder *b, const Dim *total, const Dim *pieces, const Dim *k);
