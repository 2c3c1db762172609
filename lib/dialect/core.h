// Builders for functions, control flow, symbols and checks.
//
// A `begin_` function moves the builder into the new op, and its `end_` moves it out again.
#pragma once

#include "dialect/ops.h"
#include "ir/level.h"

Op *module_create(Context *ctx);
/// The level that the module's ops show, for one that does not say: at most LEVEL_LOOP.
Level highest_level(const Op *module);
static inline Region *body_of(const Op *op) { return &op->regions[0]; }

/// An empty function at the end of the module, named `name`, with a number added if it is taken.
Op *add_function(Op *module, const char *name, const Location *at);
/// The same for a function that was built outside the module. NULL puts it last.
void insert_function(Op *module, Op *function, const char *name, Op *before);
Op *find_function(const Op *module, const char *name);
/// NULL if the module has none.
Op *entry_function(const Op *module);
/// The results get the types that the callee returns, with its symbols replaced.
Op *call(Builder *b, Op *callee, Dims symbols, Values operands);

/// A symbol's type and bounds in one step. Either bound may be NULL.
const Dim *add_symbol_arg(Region *region, const char *name, const Dim *lower, const Dim *upper);
const Dim *add_symbol_result(Op *op, const Dim *lower, const Dim *upper);

/// The expression as an integer scalar.
Value *dim_value(Builder *b, const Dim *dim, Element element);
/// A symbol that stands for the expression, with these bounds, which the caller vouches for. It
/// keeps the expressions built on it short. One that is short already is returned as it is.
const Dim *name_dim(Builder *b, const char *name, const Dim *dim, const Dim *lower,
                    const Dim *upper);
/// The integer scalar as an expression: what it is known to be, or else a new symbol.
const Dim *bind(Builder *b, Value *scalar);

/// Bool scalars, constant where the algebra can tell.
Value *holds(Builder *b, Dims nonnegative);
Value *holds_le(Builder *b, const Dim *x, const Dim *y);
Value *holds_equal(Builder *b, const Dim *x, const Dim *y);
/// 0 <= position < size
Value *holds_within(Builder *b, const Dim *position, const Dim *size);

/// A requirement is proven (nothing happens), refuted (a failure now) or left as an assert. In an
/// `if` or a loop, which may never run, a refuted one is an assert too. Each {} in `message`
/// stands for one of `values`. Pass text from a model through `literal_text`.
void require(Builder *b, Value *condition, const char *message, Dims values);
/// While an `if` has this flag, a refuted requirement in it fails, so that its builder can drop the
/// arm. No finished op has it.
#define TENTATIVE "tentative"
/// Requires x == y, with those two as the values, and returns the simpler of them.
const Dim *require_equal(Builder *b, const Dim *x, const Dim *y, const char *message);
const char *literal_text(Context *ctx, const char *text);

/// if (condition) { ... } else { ... }. `begin_else` may be left out if there are no results.
/// Tensor results get a new symbol for each size in which the arms differ; `end_if` returns the
/// results without those symbols.
Op *begin_if(Builder *b, Value *condition);
void begin_else(Builder *b, Op *branch, Values then_results);
Values end_if(Builder *b, Op *branch, Values else_results);

/// The general loop; see OP_LOOP. `varying` has, for each carried value, a bit for each axis whose
/// size may change between iterations; it may be empty if there is none.
typedef struct While {
  Op *op;
  const Dim *iteration;
  Values carried;   // their values inside the body
  const Dim *count; // after `end_while`, the number of iterations
  Ints varying;
} While;
While begin_while(Builder *b, const Dim *trips, Value *go, Values initial, Ints varying);
/// Returns the final carried values, then the stacked ones.
Values end_while(Builder *b, While *loop, Value *go, Values next, Values stacked);
