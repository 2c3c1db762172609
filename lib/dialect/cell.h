// What the builders know about the elements of small tensors, and how they fold them.
#pragma once

#include "dialect/graph.h"

/// One known element: an expression if `dim` is set, and else a constant.
typedef struct Cell {
  Scalar scalar;
  const Dim *dim;
} Cell;

/// The number of elements if the shape is static and small, else -1.
int small_count(Shape shape);
bool known_cell(const Value *tensor, int64_t position, Cell *cell);
/// Fills `cells`, which has room for SMALL_TENSOR, if the tensor is small and known.
bool known_cells(const Value *tensor, Cell *cells);
Value *tensor_of_cells(Builder *b, const Type *type, const Cell *cells);

/// An elementwise op on cells. False if the algebra cannot express the result.
bool fold_cells(Context *ctx, OpKind kind, Element from, Element to, const Cell *operands,
                Cell *folded);
