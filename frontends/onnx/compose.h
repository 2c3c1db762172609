// Small compositions of primitives that many operators need, with NumPy's conventions.
#pragma once

#include "dialect/graph.h"
#include "dialect/loop.h"

// --- Arithmetic on scalars and tensors, which broadcasts. A scalar counts as a tensor of rank 0.

Value *apply(Builder *b, OpKind kind, Value *x, Value *y);
Value *where(Builder *b, Value *condition, Value *chosen, Value *other);
/// The number, in the type and shape of x.
Value *like(Builder *b, const Value *x, double number);
/// A storage type becomes its wide type; others stay.
Value *widen(Builder *b, Value *x);

static inline Value *add(Builder *b, Value *x, Value *y) { return apply(b, OP_ADD, x, y); }
static inline Value *subtract(Builder *b, Value *x, Value *y) { return apply(b, OP_SUB, x, y); }
static inline Value *multiply(Builder *b, Value *x, Value *y) { return apply(b, OP_MUL, x, y); }
static inline Value *divide(Builder *b, Value *x, Value *y) { return apply(b, OP_DIV, x, y); }
static inline Value *minimum(Builder *b, Value *x, Value *y) { return apply(b, OP_MIN, x, y); }
static inline Value *maximum(Builder *b, Value *x, Value *y) { return apply(b, OP_MAX, x, y); }
static inline Value *equal(Builder *b, Value *x, Value *y) { return apply(b, OP_EQ, x, y); }
static inline Value *less(Builder *b, Value *x, Value *y) { return apply(b, OP_LT, x, y); }
static inline Value *both(Builder *b, Value *x, Value *y) { return apply(b, OP_AND, x, y); }
static inline Value *either(Builder *b, Value *x, Value *y) { return apply(b, OP_OR, x, y); }
static inline Value *square(Builder *b, Value *x) { return binary(b, OP_MUL, x, x); }
static inline Value *is_nan(Builder *b, Value *x) { return binary(b, OP_NE, x, x); }
static inline Value *reciprocal(Builder *b, Value *x) { return real_binary(b, OP_DIV, 1, x); }
/// x * factor, which is x itself for a factor of 1.
Value *scaled(Builder *b, Value *x, double factor);
Value *clamp(Builder *b, Value *x, double low, double high);

// --- Scalars

Value *scalar(Builder *b, Element element, double number);
/// The expression as a scalar of any numeric type.
Value *scalar_of_dim(Builder *b, const Dim *dim, Element element);
/// Requires a tensor of any rank to have one element, and gives it.
Value *scalar_of(Builder *b, Value *tensor);

// --- Sizes and positions

Shape repeated(const Dim *size, int rank);
Shape with_size(Shape shape, int axis, const Dim *size);
Shape without_axis(Shape shape, int axis);
Shape with_new_axis(Shape shape, int axis, const Dim *size);
/// The sizes whose flag is 0, where `count` of the flags are 1; see `axis_flags`.
Shape without_flagged(Builder *b, Shape shape, Shape flags, int count);
/// The product of the sizes of x along [begin, end).
const Dim *size_between(const Value *x, int begin, int end);
/// begin, begin + 1, ..., end - 1
Ints axes_between(Builder *b, int begin, int end);

/// Whether the expression depends on the contents of a tensor, and not only on sizes.
bool is_from_data(const Dim *dim);
/// For an expression that is known not to be negative. A long one that depends on data gets a
/// symbol of its own, so that products of sizes stay short.
const Dim *as_size(Builder *b, const Dim *dim);
/// The same, after requiring it.
const Dim *checked_size(Builder *b, const Dim *dim);
/// Requires -size <= index < size, and counts a negative one from the end.
const Dim *checked_position(Builder *b, const Dim *index, const Dim *size);
/// The same for each element of an integer tensor, as i64.
Value *checked_positions(Builder *b, Value *indices, const Dim *size);
/// Requires `total` of `what` to divide into equal parts, and gives the size of one.
const Dim *exact_share(Builder *b, const Dim *total, const Dim *parts, const char *what);
/// Requires the shapes, of one rank, to be equal, and gives x the second. Its name is `what`.
Value *with_shape(Builder *b, Value *x, Shape shape, const char *what);

// --- Tensors

Value *filled(Builder *b, Element element, Shape shape, double number);
Value *list_of_ints(Builder *b, Ints ints);
/// As f32.
Value *list_of_reals(Builder *b, Reals reals);
/// start, start + step, ...: `count` integers.
Value *progression(Builder *b, Element element, const Dim *start, const Dim *step,
                   const Dim *count);
/// 0, 1, ..., count - 1, as i64.
Value *iota(Builder *b, const Dim *count);
Value *flatten(Builder *b, Value *x);
Value *unsqueeze(Builder *b, Value *x, int axis);
/// Makes the first axis of x axis `axis` of `rank`, with sizes of 1 around it, ready to broadcast.
Value *align_at(Builder *b, Value *x, int axis, int rank);
/// The part of x at one position along an axis, without that axis.
Value *pick(Builder *b, Value *x, int axis, const Dim *position);
Value *flip(Builder *b, Value *x, int axis);
/// Gather, by an integer tensor of positions that are known to lie inside x.
Value *take(Builder *b, Value *x, int axis, Value *positions);
/// The axes keep size 1, as in `reduce`.
Value *mean(Builder *b, Value *x, Ints axes);
/// NumPy's matmul, for any ranks from 1.
Value *matrix_product(Builder *b, Value *x, Value *y);
