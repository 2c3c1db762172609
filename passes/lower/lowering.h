// What the files of `lower` share. One kernel is lowered at a time.
#pragma once

#include "dialect/loop.h"
#include "passes/schedule/schedule.h"

/// Where a tensor's elements are: `position` is in terms of the tensor's axes.
typedef struct Storage {
  Value *buffer;
  Index position;
} Storage;

typedef struct Output {
  Value *tensor;
  Storage storage;
} Output;
typedef VEC(Output) Outputs;

typedef struct Lowering {
  Builder b;
  Target target;
  Schedule schedule;
  Map elements;  // the scalars emitted so far, by tensor and position
  Map held;      // by tensor: a scalar that is its element at the current point
  Map stored;    // by tensor: its Storage, where a schedule keeps it in scratch
  Map *routines; // of all kernels: see routine.h
} Lowering;

/// What one loop nest computes: a root, the ops that follow it, and the tensors that it stores.
typedef struct LoopBody {
  Domain domain;
  Outputs outputs;
} LoopBody;

LoopBody body_from(Op *root);

// --- element.c

/// Emits what computes one element, or finds it emitted in an enclosing region.
Value *element(Lowering *l, Value *tensor, Index position);
/// The same where the position lies inside the tensor, and `outside` elsewhere.
Value *element_or(Lowering *l, Value *source, Index position, Scalar outside);
/// Replaces each graph.extract inside `root` by the element that it reads.
void lower_extracts(Lowering *l, Op *root);
void hold(Lowering *l, Value *tensor, Value *scalar);
/// Makes `element` load the tensor from there or, with a NULL buffer, compute it again.
void keep_in(Lowering *l, Value *tensor, Storage storage);
/// Combines `total` with `x` as the reduction `op` says.
Value *accumulate(Builder *b, const Op *op, Value *total, Value *x);
Value *initial_total(Builder *b, const Op *op);

// --- loops.c

/// Computes and stores the body's outputs at one point of its domain.
void emit_point(Lowering *l, const LoopBody *body, Index point);
/// The same for all points that start with `outer`, which has one entry per axis before the rows.
void emit_row(Lowering *l, const LoopBody *body, Index outer);
/// The same for `count` rows from `first` on, of a root of rank 2 whose elements have been
/// computed. `stored` has them in terms of their row among these, and their column.
void emit_stored_rows(Lowering *l, const LoopBody *body, const Dim *first, const Dim *count,
                      Storage stored);

// --- The emitters, which obey `l->schedule`

#define SCHEDULE(id) void emit_##id(Lowering *l, const LoopBody *body);
#include "passes/schedule/kinds.def"
#undef SCHEDULE
