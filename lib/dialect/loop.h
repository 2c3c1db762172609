// Builders for loops, memory accesses and buffers.
#pragma once

#include "dialect/arith.h"
#include "dialect/core.h"

typedef enum LoopKind {
  LOOP_SERIAL,      // in order. The default, which the text leaves out
  LOOP_INDEPENDENT, // no iteration touches what another writes, so passes may pick a kind below
  LOOP_REDUCTION,   // carries only running combinations, whose order is free, else independent
  LOOP_PARALLEL,    // each iteration is a task for the thread pool. Such loops do not nest
  LOOP_VECTOR,      // independent, and the very loop that `vectorize` must give any lanes to
  LOOP_UNROLLED,    // in order, with a constant count; `unroll` writes it out
  LOOP_KIND_COUNT
} LoopKind;

/// LOOP_KIND_COUNT if the attribute names no kind.
LoopKind loop_kind(const Op *loop);
void set_loop_kind(Op *loop, LoopKind kind);
static inline const Dim *loop_begin(const Op *loop) { return loop->dims.items[0]; }
static inline const Dim *loop_end(const Op *loop) { return loop->dims.items[1]; }
static inline Value *loop_variable(const Op *loop) { return arg(body_of(loop), 0); }

typedef struct For {
  Op *op;
  const Dim *i;
  Values carried; // their values inside the body
} For;
For begin_for(Builder *b, LoopKind kind, const Dim *begin, const Dim *end, Values initial);
/// From 0 to `count`, carrying nothing.
For begin_count(Builder *b, LoopKind kind, const Dim *count);
/// Returns the final carried values.
Values end_for(Builder *b, For loop, Values next);

/// One loop per axis, none for a size of 1, all carrying the same values.
typedef struct Nest {
  Index index;
  Values carried;
  int depth;
  For loops[MAX_RANK];
} Nest;
Nest begin_nest(Builder *b, LoopKind kind, Shape shape, Values initial);
Values end_nest(Builder *b, const Nest *nest, Values next);

/// The size of piece `k` when `total` is cut `size` at a time.
const Dim *piece_size(const Dim *total, int64_t size, const Dim *k);
/// The position of the `offset`-th element of `shape`, as symbols that know their bounds.
Index name_position(Builder *b, const Dim *offset, Shape shape);

Value *load(Builder *b, Value *buffer, Index position);
void store(Builder *b, Value *value, Value *buffer, Index position);

/// The buffer that a load, store, gather, scatter, lookup or prefetch touches; NULL for other ops.
Value *accessed_buffer(const Op *op);
/// Its mask, if it has one.
Value *access_mask(const Op *op);

Value *alloc_buffer(Builder *b, Element element, Shape shape);
Value *local_buffer(Builder *b, Element element, Shape shape);
Value *subview(Builder *b, Value *buffer, const Dim *offset, const Type *type);
/// The one-dimensional type that spans the same memory, and a view of that type.
const Type *flat_type(const Type *buffer);
Value *flat_view(Builder *b, Value *buffer);
/// What `buffer` is a view of, through any number of views.
Value *root_buffer(Value *buffer);

/// The number of workers, as a symbol defined at the start of the builder's function.
const Dim *worker_count(Builder *b);
