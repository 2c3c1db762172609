// The microkernel, which computes one register tile of a product:
// sums[row][column] = Σ left[row][k] * right[k][column].
#pragma once

#include "passes/lower/lowering.h"

/// Receives each sum. Rows and columns count from the tile's corner.
typedef struct Epilogue {
  void (*put)(void *data, const Dim *row, const Dim *column, Value *sum);
  void *data;
  bool is_cheap;                          // so that it may be written out for each register
  void (*amend)(void *data, Value *sums); // if set, may add to the [height, width] sums first
} Epilogue;

/// Whether what follows the root is short enough for an epilogue that `is_cheap`.
bool has_cheap_epilogue(const LoopBody *body);

/// While some tiles go through one block of the right side, they fetch the next between them.
typedef struct Prefetch {
  const Dim *position; // in the right side, at the tile's first step; NULL for no prefetch
  const Dim *step;     // how far each step moves it
  const Dim *block;    // the size of a block
  const Dim *is_eager; // 1 where the tiles are so few that each step must fetch several lines
} Prefetch;

typedef struct Tile {
  const Multiply *multiply;
  int height, width;
  Shape depth;            // the axes of k, in steps of the multiply instruction
  Range needed[MAX_RANK]; // where set, the only steps along an axis that add anything

  // The left side is read where it is, one scalar at a time.
  Value *left; // one-dimensional
  const Dim *left_offset, *row_stride;
  Shape depth_strides;

  // The right side is a dense panel [depth..., width].
  Value *right; // one-dimensional
  const Dim *right_offset;
  Prefetch prefetch;

  // How much of the tile counts: from `shortest` to `height` rows.
  const Dim *rows, *columns;
  int shortest;
  Epilogue epilogue;

  // For a depth that is taken in blocks: the sums so far, and which of how many this is.
  Value *partial;
  const Dim *block, *blocks;
} Tile;

void emit_tile(Lowering *l, const Tile *tile);

/// Rows divided evenly into tiles. The first `extra` have one more than `base`.
typedef struct RowSplit {
  const Dim *tiles, *base, *extra;
} RowSplit;
/// Also sets the tile's `shortest`.
RowSplit split_rows(Builder *b, Tile *tile, const Dim *rows);
const Dim *first_row_of(Builder *b, RowSplit split, const Dim *k);
/// Sets the tile's `rows` to those of the k-th, and returns its first row.
const Dim *take_rows(Builder *b, Tile *tile, RowSplit split, const Dim *k);

/// For this many tiles, each of which goes through all of a block. The caller sets `position`.
Prefetch plan_prefetch(Lowering *l, const Tile *tile, const Dim *tiles, const Dim *block);
