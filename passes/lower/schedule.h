// What the schedules around a register tile share.
#pragma once

#include "passes/lower/tile.h"

/// Where share `k` begins when `total` is divided evenly into `shares`.
const Dim *share_begin(const Dim *total, const Dim *shares, const Dim *k);

typedef struct Share {
  const Dim *begin, *end;
} Share;
Share name_share(Builder *b, const Dim *total, const Dim *shares, const Dim *k);
/// A loop over share `k`.
For begin_share(Builder *b, const Dim *total, const Dim *shares, const Dim *k);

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
/// A one-dimensional buffer as the tile reads it, with this many elements in a word.
Value *as_words(Builder *b, Value *buffer, int parts);

/// Part of a right side, to be copied into scratch as the tile reads it.
typedef struct Panel {
  Value *tensor; // [outer..., depth..., columns]
  Index outer;
  const Dim *first_step, *steps; // along the depth, whose axes count as one
  const Dim *first_column, *columns;
  int width; // the columns past `columns` become 0
} Panel;
void emit_panel(Lowering *l, Panel panel, Value *scratch, const Dim *offset);
