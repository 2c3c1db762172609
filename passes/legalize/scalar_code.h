// Builders of the branch-free code that `expand-math` and `legalize-types` put in place of an op.
// They take scalars and vectors alike, and what they emit needs no further expansion.
#pragma once

#include "dialect/arith.h"

// guards.c

/// The op with {in_range} or {ignores_nan}: the machine's own instruction, for operands on which it
/// is right.
Value *emit_unguarded(Builder *b, OpKind kind, Values operands, const Type *type);
Value *unguarded(Builder *b, OpKind kind, Value *x, Value *y);
/// These keep a NaN.
Value *at_least(Builder *b, Value *x, double limit);
Value *at_most(Builder *b, Value *x, double limit);
/// A constant in place of x, where the condition holds.
Value *real_where(Builder *b, Value *condition, double chosen, Value *x);
Value *int_where(Builder *b, Value *condition, int64_t chosen, Value *x);

Value *guarded_extreme(Builder *b, OpKind kind, Value *x, Value *y);
Value *guarded_division(Builder *b, OpKind kind, Value *x, Value *y);
Value *guarded_shift(Builder *b, OpKind kind, Value *x, Value *count);
/// From f32 or f64 to an integer type. For a storage type, the result has its wide type.
Value *saturating_cast(Builder *b, Value *x, Element to);

// float_codes.c

/// The unsigned integer type of this element's size in memory.
Element unsigned_like(Element element);
/// From the bits of a storage float, as an unsigned integer, to f32.
Value *decode_float(Builder *b, Value *code, Element element);
/// From a number or bool that is not a storage type to those bits.
Value *encode_float(Builder *b, Value *x, Element element);
