// Symbolic dimensions and index expressions.
//
// A Dim is an interned, normalised sum of products of atoms, with an interval. Equal pointers mean
// equal values; unequal pointers mean nothing. Sizes, strides and loop indices all use this one
// algebra. It models mathematical integers: callers keep huge constants, such as Slice's
// INT64_MAX, out of sums and products by clamping them first.
#pragma once

#include "ir/context.h"

/// The ends of an interval that has none.
#define UNBOUNDED_BELOW INT64_MIN
#define UNBOUNDED_ABOVE INT64_MAX

typedef struct Interval {
  int64_t low, high; // inclusive
} Interval;

typedef enum AtomKind {
  ATOM_SYMBOL,    // an `index` value
  ATOM_AXIS,      // `$k`: in a view, the index along the result's k-th axis
  ATOM_FLOORDIV,  // rounds down. The divisor is never negative; where it is 0, any value will do
  ATOM_MOD,       // left - right * floordiv(left, right)
  ATOM_MIN,       //
  ATOM_MAX,       //
  ATOM_BROADCAST, // right if left is 1, else left. The operands are equal, or one is 1
} AtomKind;

typedef struct Atom {
  AtomKind kind;
  int axis;
  Value *symbol;
  const Dim *left, *right;
  Interval range;
  uint32_t newest;  // the largest id among the symbols in it, or 0
  const Dim *alone; // the Dim that consists of it
} Atom;

typedef struct Term {
  int64_t coefficient;
  int count;
  const Atom **factors; // sorted; repeated for a power
} Term;

struct cairn_dim {
  Context *ctx;
  int64_t constant;
  int count;
  const Term *terms; // sorted, by the order in which their symbols were created
  Interval range;
  uint32_t newest;
  int weight; // how long it is, written out: 1 for each symbol and axis, 2 for each other atom
};

typedef VEC(const Dim *) Dims;
typedef VEC(Value *) Values;
#define DIMS(...) LIST_OF(Dims, const Dim *, __VA_ARGS__)
#define VALUES(...) LIST_OF(Values, Value *, __VA_ARGS__)
#define NO_DIMS ((Dims){0})
#define NO_VALUES ((Values){0})

const Dim *dim_constant(Context *ctx, int64_t value);
/// The value's bounds must be set before the first call, and stay.
const Dim *dim_symbol(Value *symbol);
const Dim *dim_axis(Context *ctx, int axis);
const Dim *dim_of_atom(Context *ctx, const Atom *atom);
const Dim *dim_of_term(Context *ctx, const Term *term);

const Dim *dim_add(const Dim *a, const Dim *b);
const Dim *dim_sub(const Dim *a, const Dim *b);
const Dim *dim_mul(const Dim *a, const Dim *b);
const Dim *dim_floordiv(const Dim *a, const Dim *b);
const Dim *dim_ceildiv(const Dim *a, const Dim *b);
const Dim *dim_mod(const Dim *a, const Dim *b);
const Dim *dim_min(const Dim *a, const Dim *b);
const Dim *dim_max(const Dim *a, const Dim *b);
const Dim *dim_broadcast(const Dim *a, const Dim *b);
/// The constructor above that makes atoms of this kind.
const Dim *dim_apply(AtomKind kind, const Dim *a, const Dim *b);

const Dim *dim_add_int(const Dim *a, int64_t b);
const Dim *dim_mul_int(const Dim *a, int64_t b);
const Dim *dim_floordiv_int(const Dim *a, int64_t b);
const Dim *dim_ceildiv_int(const Dim *a, int64_t b);
const Dim *dim_mod_int(const Dim *a, int64_t b);
const Dim *dim_min_int(const Dim *a, int64_t b);
const Dim *dim_max_int(const Dim *a, int64_t b);

/// Of two that have the same value, the one to build on: the shorter, or else the older.
const Dim *dim_lighter(const Dim *a, const Dim *b);

/// 1 where a >= 0, else 0.
const Dim *dim_step(const Dim *a);
/// 1 where a == b, else 0.
const Dim *dim_equals(const Dim *a, const Dim *b);
/// `chosen` where `flag` is 1 and `other` where it is 0.
const Dim *dim_select(const Dim *flag, const Dim *chosen, const Dim *other);
/// a / b where the polynomial b divides a with no remainder, else NULL.
const Dim *dim_exact_div(const Dim *a, const Dim *b);

static inline bool dim_is_constant(const Dim *d) { return d->count == 0; }
static inline bool dim_is(const Dim *d, int64_t value) { return !d->count && d->constant == value; }
/// The atom or symbol that `d` consists of, or NULL.
const Atom *dim_as_atom(const Dim *d);
Value *dim_as_symbol(const Dim *d);

// Proofs. False means "not proven".
bool dim_proves_nonnegative(const Dim *d);
bool dim_proves_le(const Dim *a, const Dim *b);
bool dim_proves_lt(const Dim *a, const Dim *b);
bool dim_proves_different(const Dim *a, const Dim *b);
bool dim_proves_equal(const Dim *a, const Dim *b);

/// Lets proofs take it that the expression is not negative. That would prove the check that makes
/// it so too, so it is only for code that is being built in order, after the check.
void dim_assume(const Dim *nonnegative);
/// All but the first `kept` of the context's facts, as expressions to assume again.
Dims dim_assumed_since(Context *ctx, int kept);
/// Withdraws all but the first `kept` of the context's facts.
void dim_forget(Context *ctx, int kept);

/// Says what replaces a symbol or an axis, or NULL to keep it.
typedef const Dim *DimReplacer(const Atom *leaf, void *data);
const Dim *dim_replace(const Dim *d, DimReplacer *replacer, void *data);
const Dim *dim_substitute(const Dim *d, const Value *symbol, const Dim *replacement);

/// Whether `d` depends on `leaf`, a symbol or an axis.
bool dim_uses(const Dim *d, const Dim *leaf);
/// Adds the symbols of `d` that the list lacks.
void dim_collect_symbols(const Dim *d, Values *symbols);
/// The s in d = s * leaf + rest, where neither s nor the rest uses `leaf`; NULL if there is none.
const Dim *dim_slope(const Dim *d, const Dim *leaf);
/// An expression without `symbol` that is at least `d` over the symbol's bounds, or NULL.
const Dim *dim_upper_bound(const Dim *d, Value *symbol);

/// Joins n * floordiv(x, n) + mod(x, n) back into x wherever that shortens `d`.
const Dim *dim_recombine(const Dim *d);
