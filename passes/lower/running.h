// Attention with a running softmax, which takes the keys a block at a time.
//
// A row keeps the largest score so far, and under it the sum of its weights and of its weighted
// values. A block that raises the largest scales both down. Keys that a mask hides from a whole
// task are never read.
#pragma once

#include "passes/lower/lowering.h"
#include "passes/schedule/softmax_rows.h"

typedef struct Running {
  Lowering *l;
  const LoopBody *mixing;
  Op *first, *second;
  SoftmaxRows softmax;
  Shape rows; // [heads..., queries]
  const Dim *key_count;
  int64_t key_size, value_size;
} Running;

Running open_running(Lowering *l, const LoopBody *scores, const LoopBody *mixing);

/// The keys that any of `count` rows may see, from `row` on along an axis.
Range visible_keys(Running *r, Index row, int axis, const Dim *count);
/// The k-th block of the schedule's {key_block} keys.
Range block_of_keys(Running *r, Range keys, const Dim *k);
For begin_key_blocks(Running *r, Range keys);

/// Loops over every lane of the vectors that have queries.
typedef struct QueryLanes {
  For vector, lane;
  const Dim *i;
} QueryLanes;
QueryLanes begin_query_lanes(Running *r, const Dim *queries);
void end_query_lanes(Builder *b, QueryLanes l);

/// What a row has so far.
typedef struct Totals {
  Value *largest, *sum;
} Totals;
Totals no_totals(Builder *b);

/// One row's block, whose products lie `stride` apart in `buffer`, from `offset` on.
typedef struct RowBlock {
  Index row;
  Range keys;
  Value *buffer;
  const Dim *offset;
  int64_t stride;
} RowBlock;
/// Turns the products into weights, adds them to the totals, and returns what scales the old ones.
Value *weigh_block(Running *r, RowBlock block, LoopKind kind, Totals *totals);

/// exp(x - largest)
Value *weight_under(Builder *b, Value *x, Value *largest);
/// What turns a row's weighted values into its results.
Value *final_factor(Running *r, Index row, Totals totals);
void put_result(Running *r, Index row, const Dim *column, Value *mixed, Value *factor);

/// For a few queries, whose keys are divided among the threads.
void emit_split_keys(Running *r);
/// For many, which lie along the lanes.
void emit_query_panels(Running *r);
