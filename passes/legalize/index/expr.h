// Machine arithmetic for index expressions, as a graph that is built first and emitted on demand.
//
// Equal expressions are one node, so they are computed once. A node knows the innermost region
// that its operands need, and is emitted there, so it stays out of every loop that it can.
#pragma once

#include "dialect/arith.h"

typedef struct Expr Expr;
typedef VEC(Expr *) Exprs;

struct Expr {
  OpKind kind; // OP_BIND for a value that the program already has
  Element element;
  Expr *operands[3];
  int count;
  Region *scope;
  int depth; // of `scope`; 0 for the function's own region

  Interval range;    // of the value, if nothing in it overflows
  bool may_overflow; // this very operation
  bool safe;         // nothing in it may overflow

  Value *value;      // once emitted
  bool is_kept_true; // emitted for a use that needs the wrapped value if it overflows
};

/// The expressions of one function.
typedef struct ExprGraph {
  Context *ctx;
  Op *function;
  Element index; // I32 or I64
  Map nodes;     // by content
  Map symbols;   // the node of each symbol
  Map narrow_dims, wide_dims;
} ExprGraph;

// expr.c

Interval range_of_element(Element element);
static inline bool is_within(Interval inner, Interval outer) {
  return inner.low >= outer.low && inner.high <= outer.high;
}

Expr *expr_constant(ExprGraph *graph, Element element, int64_t value);
/// A value of the program that is used only inside `scope`.
Expr *expr_leaf(ExprGraph *graph, Value *value, Element element, Region *scope);
Expr *expr_unary(ExprGraph *graph, OpKind kind, Expr *x);
Expr *expr_binary(ExprGraph *graph, OpKind kind, Expr *x, Expr *y);
Expr *expr_binary_int(ExprGraph *graph, OpKind kind, Expr *x, int64_t y);
Expr *expr_select(ExprGraph *graph, Expr *condition, Expr *chosen, Expr *other);
Expr *expr_cast(ExprGraph *graph, Expr *x, Element to);
/// Adds to what is known of the range of `x`, and returns `x`.
Expr *expr_refine(Expr *x, Interval range);

typedef enum ExprUse {
  USE_ANY,
  USE_ADDRESS, // matters only for an access within bounds, so that it cannot have overflowed
} ExprUse;

/// The value of `x` for `user`. Users must come in the order of the text.
Value *expr_emit(ExprGraph *graph, Expr *x, Op *user, ExprUse use);

// expand.c

/// Says what `symbol` stands for. Any other symbol stands for itself.
void define_symbol(ExprGraph *graph, Value *symbol, Expr *x);
/// `d` computed in I32 or I64. Constants that need 64 bits get them, whatever is asked for.
Expr *expand_dim(ExprGraph *graph, const Dim *d, Element element);
/// The bool that none of the dims is negative.
Expr *expand_holds(ExprGraph *graph, Dims nonnegative);

// overflow.c

/// The bool that nothing overflows in any of `roots`, or NULL if that is proven.
Expr *expr_never_overflows(ExprGraph *graph, Exprs roots);
