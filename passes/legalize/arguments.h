// For `lower-abi`: code that reads and checks the values that a caller passes.
#pragma once

#include "dialect/abi.h"
#include "dialect/loop.h"

/// An input or an output of the call, and where code about it goes.
typedef struct Argument {
  Builder *b;
  const char *list; // "inputs" or "outputs"
  int position;
  const char *title; // such as "input 'x'", ready to be part of a message
  Element element;
  Shape shape;
} Argument;

Argument argument_at(Builder *b, const char *list, int position, const char *name);

/// An i64 scalar. `axis` matters for sizes and strides only.
Value *read_field(const Argument *argument, AbiField field, int axis);
Value *field_is_set(const Argument *argument, AbiField field);

/// An assert that blames the caller. Each {} in the message stands for one of the i64 `values`.
Op *check(Builder *b, Value *condition, Values values, const char *pattern, ...) PRINTF_LIKE(4, 5);

void check_count(Builder *b, const char *list, Texts names);
/// That it is a tensor of the argument's element type and rank.
void check_type(const Argument *argument);
/// That the strides, if `given`, are these wherever a stride matters.
void check_strides(const Argument *argument, Value *given, Shape strides);

/// The stride along `axis` if strides are `given`, and otherwise `least`, which it is checked not
/// to fall below.
Value *read_pitch(const Argument *argument, Value *given, int axis, const Dim *least);

/// Makes `symbol`, which has been taken from its old place, the result of a `bind` of `scalar`.
void bind_symbol(Builder *b, Value *symbol, Value *scalar);
/// Likewise makes any value the result of `op`. Its uses need no change.
void adopt_result(Op *op, Value *value);
