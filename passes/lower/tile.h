// The register tile, which every product is made of: sums[row][column] = Σ left[row][k] *
// right[k][column].
#pragma once

#include "passes/lower/lowering.h"

/// Receives each sum. Rows and columns count from the tile's corner.
typedef struct Sink {
  void (*put)(void *data, const Dim *row, const Dim *column, Value *sum);
  void *data;
  bool is_cheap; // so that it may be written out for each register
} Sink;

typedef struct Tile {
  int height, width;
  Shape depth; // the axes of k

  // The left side is read where it is, one scalar at a time.
  Value *left; // one-dimensional
  const Dim *left_offset, *row_stride;
  Shape depth_strides;

  // The right side is a dense panel [depth..., width].
  Value *right; // one-dimensional
  const Dim *right_offset;

  // If set, each step prefetches the right side at `ahead`, which then advances by `ahead_step`.
  const Dim *ahead, *ahead_step;

  // How much of the tile counts. The rows are a piece of `all_rows`, cut `height` at a time.
  const Dim *rows, *columns, *all_rows;
  Sink sink;
} Tile;

void emit_tile(Lowering *l, const Tile *tile);

/// Where share `k` begins when `total` is divided evenly into `shares`.
const Dim *share_begin(const Dim *total, const Dim *shares, const Dim *k);
/// A loop over share `k`.
For begin_share(Builder *b, const Dim *total, const Dim *shares, const Dim *k);

/// The `ahead_step` with which this many tiles fetch one panel between them.
const Dim *prefetch_step(Builder *b, const Tile *tile, const Dim *tiles);

/// With no more rows or columns than this, a matmul is faster as plain loops than packed.
enum { THIN_ROWS = 2 };
bool is_thin_matmul(const Op *op);

/// Whether what follows the stage's root is short enough for a cheap sink.
bool has_cheap_epilogue(const Stage *stage);

/// How a tensor is addressed in the buffer that it is read from.
typedef struct Strided {
  Value *buffer; // one-dimensional; NULL if strides cannot address the tensor
  const Dim *offset;
  Shape strides;
} Strided;
Strided strided_operand(Builder *b, Value *tensor);

/// Copies columns of the matrix at `batch` in `tensor` into a panel at `offset` in `scratch`.
void emit_panel(Lowering *l, Value *tensor, Index batch, const Dim *panel, int width,
                Value *scratch, const Dim *offset);
