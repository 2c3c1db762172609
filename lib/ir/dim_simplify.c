// The constructors of compound atoms. Each tries to avoid making one.
#include "ir/dim_internal.h"

#include "support/integer.h"

static const Atom *as_kind(const Dim *d, AtomKind kind) {
  const Atom *atom = dim_as_atom(d);
  return atom && atom->kind == kind ? atom : NULL;
}

// --- Division

static bool is_digit(const Dim *d, const Dim *base) {
  return dim_proves_nonnegative(d) && dim_proves_lt(d, base);
}

/// Moves what it can from the remainder of a / b to the quotient.
static Division divide(const Dim *a, const Dim *b) {
  Division d = divide_terms(a, b);
  Interval rest = d.remainder->range;
  if (dim_is_constant(b) && rest.low != UNBOUNDED_BELOW && rest.high != UNBOUNDED_ABOVE) {
    int64_t whole = floor_div(rest.low, b->constant);
    if (whole == floor_div(rest.high, b->constant))
      return (Division){dim_add_int(d.quotient, whole),
                        dim_sub(d.remainder, dim_mul_int(b, whole))};
  }
  // Dividing by a sum can leave a longer remainder than it started with.
  bool by_sum = b->count + (b->constant != 0) > 1;
  if (by_sum && !dim_is(d.remainder, 0) && !is_digit(d.remainder, b))
    return (Division){dim_constant(a->ctx, 0), a};
  return d;
}

/// a = unit * high + low and b = unit * base, with 0 <= low < unit. So low does not affect a / b.
typedef struct CommonUnit {
  const Dim *unit, *high, *low, *base;
} CommonUnit;

static bool try_unit(const Dim *a, const Dim *b, const Dim *unit, CommonUnit *found) {
  if (dim_is(unit, 1) || unit == b || unit->range.low < 0) return false;
  const Dim *base = dim_exact_div(b, unit);
  if (!base) return false;
  Division d = divide_terms(a, unit);
  *found = (CommonUnit){unit, d.quotient, d.remainder, base};
  return !dim_is_constant(d.quotient) && is_digit(d.remainder, unit);
}

static bool find_common_unit(const Dim *a, const Dim *b, CommonUnit *found) {
  int64_t content = b->constant;
  for (int k = 0; k < b->count; k++) content = gcd_int(content, b->terms[k].coefficient);
  for (int k = 0; k < a->count; k++)
    if (try_unit(a, b, dim_constant(a->ctx, gcd_int(content, a->terms[k].coefficient)), found))
      return true;
  for (int k = 0; b->count && k < b->terms[0].count; k++)
    if (try_unit(a, b, dim_of_atom(a->ctx, b->terms[0].factors[k]), found)) return true;
  return false;
}

static const Dim *floordiv_remainder(const Dim *a, const Dim *b) {
  if (dim_is(a, 0) || is_digit(a, b)) return dim_constant(a->ctx, 0);
  CommonUnit common;
  if (find_common_unit(a, b, &common)) return dim_floordiv(common.high, common.base);
  const Atom *inner = as_kind(dim_varying_part(a), ATOM_FLOORDIV);
  if (inner && inner->right->range.low < INT32_MAX && b->range.low < INT32_MAX)
    return dim_floordiv(dim_add(inner->left, dim_mul_int(inner->right, a->constant)),
                        dim_mul(inner->right, b));
  return dim_raw(ATOM_FLOORDIV, a, b);
}

const Dim *dim_floordiv(const Dim *a, const Dim *b) {
  if (b->range.high <= 0) return dim_constant(a->ctx, 0);
  Division d = divide(a, b);
  return dim_add(d.quotient, floordiv_remainder(d.remainder, b));
}

const Dim *dim_mod(const Dim *a, const Dim *b) {
  if (b->range.high <= 0) return dim_constant(a->ctx, 0);
  a = divide(a, b).remainder;
  if (dim_is(a, 0) || is_digit(a, b)) return a;
  CommonUnit common;
  if (find_common_unit(a, b, &common))
    return dim_add(dim_mul(common.unit, dim_mod(common.high, common.base)), common.low);
  const Atom *inner = as_kind(a, ATOM_MOD);
  if (inner && dim_exact_div(inner->right, b)) return dim_mod(inner->left, b);
  return dim_raw(ATOM_MOD, a, b);
}

const Dim *dim_ceildiv(const Dim *a, const Dim *b) {
  return dim_floordiv(dim_add(a, dim_add_int(b, -1)), b);
}

// --- Choices

static const Dim *commutative(AtomKind kind, const Dim *a, const Dim *b) {
  return compare_dims(a, b) > 0 ? dim_raw(kind, a, b) : dim_raw(kind, b, a);
}

/// Whether min or max, as `kind` says, picks a over b.
static bool wins(AtomKind kind, const Dim *a, const Dim *b) {
  return kind == ATOM_MIN ? dim_proves_le(a, b) : dim_proves_le(b, a);
}

/// A clamp may be what keeps a huge constant, or a value from data, out of sums.
static bool can_shift(const Atom *clamp, int64_t offset) {
  return is_modest(offset) && is_modest(clamp->left->constant) &&
         is_modest(clamp->right->constant) && clamp->left->range.low != UNBOUNDED_BELOW &&
         clamp->right->range.low != UNBOUNDED_BELOW;
}

static const Dim *extremum(AtomKind kind, const Dim *a, const Dim *b) {
  if (wins(kind, a, b)) return a;
  if (wins(kind, b, a)) return b;
  for (int side = 0; side < 2; side++) {
    const Dim *own = side ? b : a, *other = side ? a : b;
    // An offset moves inside, so that a chain of clamps is one: max(max(n, 0) - 2, 0).
    const Atom *inner = as_kind(dim_varying_part(own), kind);
    if (!inner || (own->constant && !can_shift(inner, own->constant))) continue;
    const Dim *left = dim_add_int(inner->left, own->constant);
    const Dim *right = dim_add_int(inner->right, own->constant);
    if (wins(kind, other, right)) return extremum(kind, left, other);
    if (wins(kind, other, left)) return extremum(kind, right, other);
  }
  return commutative(kind, a, b);
}

const Dim *dim_min(const Dim *a, const Dim *b) { return extremum(ATOM_MIN, a, b); }
const Dim *dim_max(const Dim *a, const Dim *b) { return extremum(ATOM_MAX, a, b); }

/// Whether broadcasting a with b gives a, wherever the two can be broadcast at all.
static bool absorbs(const Dim *a, const Dim *b) {
  if (a == b || dim_is(b, 1)) return true;
  const Atom *joined = as_kind(a, ATOM_BROADCAST);
  if (joined && (absorbs(joined->left, b) || absorbs(joined->right, b))) return true;
  const Atom *capped = as_kind(b, ATOM_MIN); // as where a position table is cut to the length
  return capped && capped->left == a && capped->right->range.low >= 1;
}

static bool is_never_one(const Dim *d) { return d->range.low > 1 || d->range.high < 1; }

const Dim *dim_broadcast(const Dim *a, const Dim *b) {
  if (absorbs(a, b)) return a;
  if (absorbs(b, a)) return b;
  if (dim_proves_equal(a, b)) return dim_lighter(a, b);
  if (is_never_one(a) && !(is_never_one(b) && dim_is_constant(b))) return a;
  return is_never_one(b) ? b : commutative(ATOM_BROADCAST, a, b);
}

const Dim *dim_apply(AtomKind kind, const Dim *a, const Dim *b) {
  switch (kind) {
  case ATOM_FLOORDIV: return dim_floordiv(a, b);
  case ATOM_MOD: return dim_mod(a, b);
  case ATOM_BROADCAST: return dim_broadcast(a, b);
  default: return extremum(kind, a, b);
  }
}

// --- Shorthands

const Dim *dim_lighter(const Dim *a, const Dim *b) {
  if (a->weight != b->weight) return a->weight < b->weight ? a : b;
  return a->newest <= b->newest ? a : b;
}

const Dim *dim_floordiv_int(const Dim *a, int64_t b) {
  return dim_floordiv(a, dim_constant(a->ctx, b));
}
const Dim *dim_ceildiv_int(const Dim *a, int64_t b) {
  return dim_ceildiv(a, dim_constant(a->ctx, b));
}
const Dim *dim_mod_int(const Dim *a, int64_t b) { return dim_mod(a, dim_constant(a->ctx, b)); }
const Dim *dim_min_int(const Dim *a, int64_t b) { return dim_min(a, dim_constant(a->ctx, b)); }
const Dim *dim_max_int(const Dim *a, int64_t b) { return dim_max(a, dim_constant(a->ctx, b)); }

const Dim *dim_step(const Dim *a) {
  if (dim_proves_nonnegative(a)) return dim_constant(a->ctx, 1);
  return dim_add_int(dim_max_int(dim_min_int(a, 0), -1), 1);
}

const Dim *dim_equals(const Dim *a, const Dim *b) {
  if (dim_proves_different(a, b)) return dim_constant(a->ctx, 0);
  return dim_mul(dim_step(dim_sub(a, b)), dim_step(dim_sub(b, a)));
}

const Dim *dim_select(const Dim *flag, const Dim *chosen, const Dim *other) {
  return dim_add(other, dim_mul(flag, dim_sub(chosen, other)));
}
