// Proofs about Dims.
//
// Where its interval does not show that an expression is non-negative, its newest atom is replaced
// by the bound that makes it smallest, and the proof goes on with what is left. So i < n follows
// from the bounds of the loop that defines i, although neither has a constant bound.
#include "ir/dim_internal.h"

#include "ir/op.h"

/// How many steps one proof may take, as min and max make it branch.
enum { PROOF_STEPS = 48 };

static bool prove(const Dim *d, int *steps);

/// d = slope * atom + rest
typedef struct Line {
  const Dim *slope, *rest;
} Line;

static bool prove_at(Line line, const Dim *point, int *steps) {
  return point && prove(dim_add(dim_mul(line.slope, point), line.rest), steps);
}

static const Dim *interval_end(Context *ctx, const Atom *atom, bool low) {
  int64_t end = low ? atom->range.low : atom->range.high;
  if (ctx->facts.count) {
    int64_t least = dim_least(dim_of_term(ctx, &(Term){low ? 1 : -1, 1, &atom}));
    if (least != UNBOUNDED_BELOW) end = low ? least : -least;
  }
  return end == UNBOUNDED_BELOW || end == UNBOUNDED_ABOVE ? NULL : dim_constant(ctx, end);
}

static bool prove_quotient(Line line, const Atom *atom, bool rising, int *steps) {
  const Dim *x = atom->left, *n = atom->right;
  // n * floordiv(x, n) lies in [x - n + 1, x], and n * d > -n is enough, as d is an integer.
  const Dim *slack = dim_add_int(n, -1);
  Line scaled = {line.slope, dim_add(dim_mul(line.rest, n), slack)};
  return prove_at(scaled, rising ? dim_sub(x, slack) : x, steps);
}

/// Tries the atom's lower bounds if the line is rising, and its upper bounds if it is falling.
static bool prove_by_structure(Line line, const Atom *atom, bool rising, int *steps) {
  switch (atom->kind) {
  case ATOM_AXIS: return false;
  case ATOM_SYMBOL: {
    const Dim *bound = rising ? atom->symbol->lower : atom->symbol->upper;
    return bound && bound->count && bound->newest < atom->newest && prove_at(line, bound, steps);
  }
  case ATOM_FLOORDIV: return prove_quotient(line, atom, rising, steps);
  case ATOM_MOD:
    return !rising && (prove_at(line, dim_add_int(atom->right, -1), steps) ||
                       (atom->left->range.low >= 0 && prove_at(line, atom->left, steps)));
  default:
    if (atom->kind == (rising ? ATOM_MAX : ATOM_MIN))
      return prove_at(line, atom->left, steps) || prove_at(line, atom->right, steps);
    return prove_at(line, atom->left, steps) && prove_at(line, atom->right, steps);
  }
}

static bool prove(const Dim *d, int *steps) {
  if (d->range.low >= 0 || dim_least(d) >= 0) return true;
  if (d->range.high < 0 || --*steps < 0) return false;
  const Term *last = &d->terms[d->count - 1];
  const Atom *atom = last->factors[last->count - 1];
  Division parts = divide_terms(d, dim_of_atom(d->ctx, atom));
  Line line = {parts.quotient, parts.remainder};
  bool rising = prove(line.slope, steps);
  if (!rising && !prove(dim_mul_int(line.slope, -1), steps)) return false;
  return prove_by_structure(line, atom, rising, steps) ||
         prove_at(line, interval_end(d->ctx, atom, rising), steps);
}

bool dim_proves_nonnegative(const Dim *d) {
  int steps = PROOF_STEPS;
  return prove(d, &steps);
}

/// Whether a difference with `d` could wrap.
static bool is_huge(const Dim *d) {
  return d->constant > INT64_MAX / 4 || d->constant < INT64_MIN / 4;
}

bool dim_proves_le(const Dim *a, const Dim *b) {
  if (a == b || dim_is(b, INT64_MAX) || dim_is(a, INT64_MIN)) return true;
  bool bounded = a->range.high != UNBOUNDED_ABOVE && b->range.low != UNBOUNDED_BELOW;
  if (bounded && a->range.high <= b->range.low) return true;
  return !is_huge(a) && !is_huge(b) && dim_proves_nonnegative(dim_sub(b, a));
}

bool dim_proves_lt(const Dim *a, const Dim *b) {
  if (a->range.high < b->range.low) return true;
  return !is_huge(a) && !is_huge(b) && dim_proves_nonnegative(dim_add_int(dim_sub(b, a), -1));
}

bool dim_proves_different(const Dim *a, const Dim *b) {
  return a != b && (dim_proves_lt(a, b) || dim_proves_lt(b, a));
}

bool dim_proves_equal(const Dim *a, const Dim *b) {
  return dim_proves_le(a, b) && dim_proves_le(b, a);
}

// --- Bounds over one symbol

static const Dim *bound(const Dim *d, Value *symbol, bool upper);

static const Dim *bound_atom(const Atom *atom, Value *symbol, bool upper) {
  if (!atom->left) return upper ? symbol->upper : symbol->lower;
  const Dim *left = bound(atom->left, symbol, upper), *right = bound(atom->right, symbol, upper);
  if (atom->kind == ATOM_FLOORDIV)
    return left && right == atom->right ? dim_floordiv(left, right) : NULL;
  if (atom->kind == ATOM_MOD) return upper && right ? dim_add_int(right, -1) : NULL;
  if (atom->kind == (upper ? ATOM_MIN : ATOM_MAX) && !(left && right)) return left ? left : right;
  if (!left || !right) return NULL;
  if (atom->kind != ATOM_BROADCAST) return dim_apply(atom->kind, left, right);
  return upper ? dim_max(left, right) : dim_min(left, right);
}

static const Dim *bound_term(Context *ctx, const Term *term, Value *symbol, bool upper) {
  const Dim *leaf = dim_symbol(symbol), *product = dim_of_term(ctx, term);
  if (!dim_uses(product, leaf)) return product;
  upper = upper == (term->coefficient > 0);
  product = dim_constant(ctx, term->coefficient);
  for (int k = 0; k < term->count; k++) {
    const Atom *atom = term->factors[k];
    if (term->count > 1 && atom->range.low < 0) return NULL;
    const Dim *factor = dim_of_atom(ctx, atom);
    if (dim_uses(factor, leaf)) {
      factor = bound_atom(atom, symbol, upper);
      if (!factor) factor = interval_end(ctx, atom, !upper);
      if (!factor) return NULL;
      if (term->count > 1 && !upper) factor = dim_max_int(factor, 0);
    }
    product = dim_mul(product, factor);
  }
  return product;
}

static const Dim *bound(const Dim *d, Value *symbol, bool upper) {
  const Dim *sum = dim_constant(d->ctx, d->constant);
  for (int k = 0; k < d->count; k++) {
    const Dim *term = bound_term(d->ctx, &d->terms[k], symbol, upper);
    if (!term) return NULL;
    sum = dim_add(sum, term);
  }
  return sum;
}

const Dim *dim_upper_bound(const Dim *d, Value *symbol) { return bound(d, symbol, true); }
