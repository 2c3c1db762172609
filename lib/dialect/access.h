// Following a position through views and reshapes, which move elements and compute nothing.
#pragma once

#include "dialect/graph.h"

/// A view without a fill, or a reshape. NULL is neither.
bool is_plain_movement(const Op *op);

/// A position in `shape` made of new variables, each bounded by its axis; 0 where the size is 1.
Index variable_index(Context *ctx, Shape shape);
/// `index` with each of `variables` replaced by its axis, as a view wants it.
Index index_of_axes(Index index, Index variables);
/// `index` with each axis replaced by its entry in `position`.
Index index_at(Index index, Index position);
/// Whether no entry has one of `variables` inside a division, a min or the like.
bool is_linear_in(Index index, Index variables);
/// Whether the position is proved to be in the tensor, along one axis or along all.
bool lies_inside_axis(const Value *tensor, Index position, int axis);
bool lies_inside(const Value *tensor, Index position);

/// The same element's position under another shape.
Index reshape_index(Context *ctx, Index position, Shape from, Shape to);
/// The position in its operand of a view's or a reshape's element.
Index source_index(const Op *movement, Index position);

typedef struct Access {
  Value *tensor;
  Index position;
} Access;

/// The same element in the first tensor that is no plain movement of another.
Access trace_access(Value *tensor, Index position);
Value *source_tensor(Value *tensor);
/// The movements that lead from its source to the tensor, made on another source of that shape.
Value *moved_like(Builder *b, const Value *tensor, Value *source);

/// How a tensor lies in the memory of its source: row-major, unless it is read from a buffer.
typedef struct Layout {
  Value *source;
  const Dim *offset; // NULL if strides cannot describe it
  Shape strides;     // 0 along an axis of size 1, or one that is broadcast
} Layout;
Layout layout_of(Value *tensor);

/// Whether it is a run of its source's elements, in their order.
bool is_contiguous(Value *tensor);
/// Whether it is all of them, in their order.
bool is_reshape_of_source(Value *tensor);

/// Sorts the axes by how far apart they put elements in the source, farthest first, as an order
/// for `transpose`. False if the tensor is broadcast, and so has no order of its own.
bool storage_order(const Value *tensor, Ints *order);
Ints inverse_order(Context *ctx, Ints order);
bool is_identity_order(Ints order);

/// Whether a view or reshape may read an element more than once.
bool may_repeat(const Op *movement);

/// If the view only reorders the axes, and perhaps adds or drops some of size 1, gives where in
/// the view the element at `position` of its operand goes. A reshape always has an answer.
bool forward_index(const Op *movement, Index position, Index *moved);
