// The register tile of a graph.block_product, and the left side that it reads.
//
// The depth is cut into runs, each of which lies in one block of the weights. A tile sums a run's
// products of the bare codes, takes the zero point out with the run's sum of the left side, and
// scales what is left: Σ x (code - zero) scale = (Σ x code - zero Σ x) scale.
#pragma once

#include "passes/lower/lowering.h"

typedef struct Blocks {
  Lowering *l;
  Op *op;
  const Multiply *multiply;
  int bits, width;
  int64_t run, runs; // the length of each, and how many

  // The left side as `prepare_left` leaves it, one row after another.
  Value *left;        // bytes, or f32
  Value *left_scales; // of each run of bytes
  Value *left_sums;   // of each run: times -{zero}, or times -1 if the zero points vary
} Blocks;

Blocks open_blocks(Lowering *l, Op *op);
/// Rows past the end of the left side repeat its last.
void prepare_left(Blocks *p, const Dim *rows);

/// One panel in scratch: for bytes, a byte for each code, and for f32 the weights themselves.
Value *unpack_panel(Blocks *p, const Dim *panel);
/// A buffer of [height, width] results. `bytes` is the unpacked panel, or NULL.
Value *emit_block_tile(Blocks *p, const Dim *panel, Value *bytes, const Dim *first_row, int height);
