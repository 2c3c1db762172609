// What the files of `lower` share. One kernel is lowered at a time.
#pragma once

#include "dialect/loop.h"
#include "dialect/target.h"
#include "passes/graph/domain.h"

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
  Op *module;
  Target target;
  Map elements; // the scalars emitted so far, by tensor and position
  Map held;     // by tensor: a scalar that is its element at the current point
  Map stored;   // by tensor: its Storage, where a schedule keeps it in scratch
} Lowering;

/// The part of a kernel that follows one root.
typedef struct Stage {
  Domain domain;
  Outputs outputs;
} Stage;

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

// --- rows.c

/// Computes and stores the stage's outputs at one point of its domain.
void emit_point(Lowering *l, const Stage *stage, Index point);
/// The same for all points that start with `outer`, which has one entry per axis before the rows.
void emit_row(Lowering *l, const Stage *stage, Index outer);
/// The whole stage, as plain loops.
void emit_nest(Lowering *l, const Stage *stage);

// --- The schedules of products. Each returns false, having emitted nothing, if it does not apply.

bool emit_product(Lowering *l, const Stage *stage);
bool emit_attention(Lowering *l, const Stage *scores, const Stage *mixing);
bool emit_depthwise(Lowering *l, const Stage *stage);
void emit_winograd(Lowering *l, const Stage *stage);
