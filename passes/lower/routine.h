// A routine is a function for loops that many kernels have in common, so that they are compiled
// once. Routines that come out the same are one.
//
//   Routine r = begin_routine(l);
//   const Dim *n = routine_size(&r, "n", size_of(buffer, 0), NULL);
//   Value *y = routine_buffer(&r, "y", buffer, SHAPE(n));
//   ... emit with l->b, from n and y alone ...
//   end_routine(&r, "clear");
#pragma once

#include "passes/lower/lowering.h"

typedef struct Routine {
  Lowering *l;
  Builder caller;
  Op *function;
  Dims sizes; // what the call passes
  Values buffers;
} Routine;

Routine begin_routine(Lowering *l);
/// An argument, even for a constant. The routine knows only that it is at least `least`, if that
/// is not NULL. All sizes come before the first buffer.
const Dim *routine_size(Routine *r, const char *name, const Dim *size, const Dim *least);
/// `shape` is that of the dense buffer, in the routine's terms.
Value *routine_buffer(Routine *r, const char *name, Value *buffer, Shape shape);
/// Emits the call, where the builder was before.
void end_routine(Routine *r, const char *name);
