// The two sides of a product, as the microkernel reads them.
#pragma once

#include "passes/lower/lowering.h"

/// How a tensor is addressed in the buffer that it is read from.
typedef struct Strided {
  Value *buffer; // one-dimensional; NULL if strides cannot address the tensor
  const Dim *offset;
  Shape strides;
} Strided;
Strided strided_operand(Builder *b, Value *tensor);
/// A one-dimensional buffer as the tile reads it, with this many elements packed into a lane.
Value *as_packed(Builder *b, Value *buffer, int packed);

/// [..., k, n] as [..., k / packed, n * packed], with neighbours along k side by side.
Value *interleaved(Builder *b, Value *right, int packed);

/// Part of a right side, to be copied into scratch as the tile reads it.
typedef struct Panel {
  Value *tensor; // [outer..., depth..., columns]
  Index outer;
  const Dim *first_step, *steps; // along the depth, whose axes count as one
  const Dim *first_column, *columns;
  int width; // the columns past `columns` become 0
} Panel;
void emit_panel(Lowering *l, Panel panel, Value *scratch, const Dim *offset);
