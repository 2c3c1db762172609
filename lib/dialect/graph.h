// Builders for the graph dialect. Each gives a complete type, states its requirements with
// `require`, and folds, so that shape arithmetic is gone as soon as it is built.
//
// Axes are in range and not negative: callers check what comes from a model.
#pragma once

#include "dialect/arith.h"
#include "dialect/core.h"

/// Tensors up to this many elements are folded as they are built.
enum { SMALL_TENSOR = 64 };

// --- Constants, and tensors known as dims

Value *tensor_of_blob(Builder *b, Element element, Shape shape, const Blob *data);
/// Copies the elements.
Value *tensor_of_bytes(Builder *b, Element element, Shape shape, const void *elements);
Value *tensor_of_dims(Builder *b, Element element, Shape shape, Dims elements);
/// A tensor that is this scalar, constant or not, all over.
Value *tensor_of_scalar(Builder *b, Value *scalar, Shape shape);

/// Element `position`, in row-major order, of a constant of any size.
bool known_element(const Value *tensor, int64_t position, Scalar *element);
/// The elements of a small integer or bool tensor, if they are known as expressions.
bool known_dims(const Value *tensor, Dims *elements);
/// The same, binding what is not known. The tensor has a static shape.
Dims as_dims(Builder *b, Value *tensor);

// --- Movement

/// Requires the same number of elements.
Value *reshape(Builder *b, Value *x, Shape shape);
/// `source` is a position in x, in terms of `dim_axis`. The caller keeps it inside x.
Value *view(Builder *b, Value *x, Shape shape, Index source);
Value *view_filled(Builder *b, Value *x, Shape shape, Index source, Scalar fill);
/// $0, $1, ...
Index identity_index(Context *ctx, int rank);
/// Axis k of the result is axis order[k] of x.
Value *transpose(Builder *b, Value *x, Ints order);
/// Moves one axis, and keeps the order of the others.
Value *move_axis(Builder *b, Value *x, int from, int to);
/// `size` elements from `start`, which the caller keeps inside x.
Value *slice(Builder *b, Value *x, int axis, const Dim *start, const Dim *size);
/// NumPy's rule, with its requirement.
Shape broadcast_shapes(Builder *b, Shape x, Shape y);
/// Requires each size of x, aligned to the right, to be 1 or that of `shape`.
Value *broadcast_to(Builder *b, Value *x, Shape shape);
/// Requires equal sizes along the other axes.
Value *concat(Builder *b, Values parts, int axis);

/// Builds a view or a reshape again, on what its operand has become. NULL for another op.
Value *rebuild_movement(Builder *b, const Op *op);
/// x, in memory of its own.
Value *copy_tensor(Builder *b, Value *x);

// --- Computation

Value *reduce(Builder *b, OpKind combiner, Value *x, Ints axes);
Value *softmax(Builder *b, Value *x, int axis);
/// Both have the same rank, at least 2, and the same batch sizes. Requires the inner sizes to
/// agree.
Value *matmul(Builder *b, Value *x, Value *y);

/// One entry per spatial axis.
typedef struct Window {
  Ints strides, dilations;
  Shape pad_before;
  Shape result; // the spatial sizes of the result
} Window;
/// Channels last; see OP_CONV. Requires the channel counts to agree.
Value *conv(Builder *b, Value *x, Value *weights, Window window, int64_t groups);
/// Where along a spatial axis a convolution reads its input, for one output and one tap.
const Dim *tap_position(const Op *conv_op, int axis, const Dim *output, const Dim *tap);

// --- Element by element

Value *extract(Builder *b, Value *x, Index position);

typedef struct Generate {
  Op *op;
  Index index; // of the element to compute
} Generate;
Generate begin_generate(Builder *b, Element element, Shape shape);
Value *end_generate(Builder *b, Generate generate, Value *element);

typedef struct Procedure {
  Op *op;
  Values buffers; // one to fill for each tensor type
  Dims counts;    // after `end_procedure`, the counts as the outside sees them
} Procedure;
Procedure begin_procedure(Builder *b, Types tensors);
/// See OP_IN_PLACE. The axis is 0 if the shapes are the same.
Value *is_in_place(Builder *b, Value *x, int axis);
/// Each of `counts` lies between 0 and its entry in `limits`. Returns the tensors.
Values end_procedure(Builder *b, Procedure *procedure, Dims counts, Dims limits);
