// Dividing a schedule's work into tasks for the thread pool.
#pragma once

#include "passes/lower/lowering.h"

/// One task for each piece of each position in `outer`.
typedef struct Tasks {
  Shape outer;
  const Dim *pieces;

  // Between `begin_tasks` and `end_tasks`.
  For loop;
  Index at; // in `outer`
  const Dim *piece;
} Tasks;

/// Cuts as many pieces, up to `most`, as give each worker the schedule's number of {tasks}.
Tasks divide_work(Lowering *l, Shape outer, const Dim *most);
void begin_tasks(Builder *b, Tasks *tasks);
void end_tasks(Builder *b, const Tasks *tasks);

/// Where piece `k` begins when `total` is divided evenly.
const Dim *piece_begin(const Dim *total, const Dim *pieces, const Dim *k);
Range name_piece(Builder *b, const Dim *total, const Dim *pieces, const Dim *k);
