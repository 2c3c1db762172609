// A graph.product or a matmul in its kernel, as the schedule `direct` and its emitter see it.
#pragma once

#include "passes/schedule/schedule.h"

/// With no more rows or columns than this, a matmul is faster as plain loops than packed.
enum { THIN_ROWS = 2 };

/// Axes with strides, as few as can describe them.
typedef struct Axes {
  Shape sizes, strides;
} Axes;

/// An axis of the depth along which a window may reach into zeros.
typedef struct Taps {
  const Dim *count, *stride; // by which it is known among the axes
  const Dim *position;       // of the first tap, in terms of the result's axes
  int64_t step;              // from each to the next
  const Dim *size;           // outside which they land on zeros
} Taps;

/// Strides and the depth count steps of the multiply instruction, not elements.
typedef struct Contraction {
  Op *op;
  bool is_packed; // the right side has the shape of panels
  bool is_stored; // and they are in memory
  Axes groups;    // each has a right side of its own
  Axes lines;     // the rows are lines * line_length, and a tile stays within a line
  Axes depth;
  const Dim *left_offset, *line_length, *row_stride, *columns;
  VEC(Taps) taps;
} Contraction;

/// Whether the tensor is read from a buffer, and strides can address it there.
bool is_strided(Value *tensor);

/// False if a tile cannot read the left side where it lies.
bool read_contraction(Op *op, Contraction *c);

/// The depth, as blocks and the steps in each.
typedef struct DepthBlocks {
  Axes blocks, steps;
  bool is_ragged; // the depth is one symbolic axis, so the last block may have fewer steps
} DepthBlocks;
/// A block has as many of the inner axes as take at most `most_steps`, if the depth divides so.
DepthBlocks block_depth(const Contraction *c, int64_t most_steps);
