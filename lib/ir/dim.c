// The normal form of a Dim: a polynomial over atoms, with sorted terms, interned.
//
// Coefficients wrap, as the int64 arithmetic that they model does.
#include "ir/dim_internal.h"

#include <stdlib.h>
#include <string.h>

#include "ir/interval.h"
#include "ir/op.h"
#include "support/integer.h"

/// Past these, an expression is refused: polynomials can double in size with every operation.
enum { MAX_TERMS = 512, MAX_DEGREE = 64 };

static int64_t wrapping_add(int64_t a, int64_t b) { return (int64_t)((uint64_t)a + (uint64_t)b); }
static int64_t wrapping_mul(int64_t a, int64_t b) { return (int64_t)((uint64_t)a * (uint64_t)b); }
static int compare_ints(int64_t a, int64_t b) { return (a > b) - (a < b); }

// --- Order: what depends on newer symbols comes later

static int compare_atoms(const Atom *a, const Atom *b) {
  if (a == b) return 0;
  if (a->newest != b->newest) return compare_ints(a->newest, b->newest);
  if (a->kind != b->kind) return compare_ints(a->kind, b->kind);
  if (!a->left) return compare_ints(a->axis, b->axis);
  return a->left != b->left ? compare_dims(a->left, b->left) : compare_dims(a->right, b->right);
}

static int compare_products(const Term *a, const Term *b) {
  for (int i = a->count - 1, j = b->count - 1; i >= 0 && j >= 0; i--, j--)
    if (a->factors[i] != b->factors[j]) return compare_atoms(a->factors[i], b->factors[j]);
  return compare_ints(a->count, b->count);
}

int compare_dims(const Dim *a, const Dim *b) {
  for (int i = a->count - 1, j = b->count - 1; i >= 0 && j >= 0; i--, j--) {
    int order = compare_products(&a->terms[i], &b->terms[j]);
    if (!order) order = compare_ints(a->terms[i].coefficient, b->terms[j].coefficient);
    if (order) return order;
  }
  return a->count != b->count ? compare_ints(a->count, b->count)
                              : compare_ints(a->constant, b->constant);
}

// --- Interning

static Term make_term(Context *ctx, int64_t coefficient, const Atom *const *factors, int count) {
  if (!count) return (Term){coefficient, 0, NULL};
  size_t size = (size_t)count * sizeof(const Atom *);
  const Atom **shared = (const Atom **)map_get_bytes(&ctx->products, (const void *)factors, size);
  if (!shared) {
    shared = NEW_ARRAY(ctx->arena, const Atom *, count);
    memcpy((void *)shared, (const void *)factors, size);
    map_put_bytes(ctx->arena, &ctx->products, (const void *)factors, size, (const void *)shared);
  }
  return (Term){coefficient, count, shared};
}

/// A polynomial being summed. Its terms stay sorted and merged.
typedef struct Sum {
  Context *ctx;
  int64_t constant;
  int count;
  Term terms[MAX_TERMS];
} Sum;

static void start_sum(Sum *sum, Context *ctx, int64_t constant) {
  sum->ctx = ctx;
  sum->constant = constant;
  sum->count = 0;
}

static void refuse_size(Context *ctx) {
  fail(ctx, NULL, "a shape expression has more than %d terms or %d factors", MAX_TERMS, MAX_DEGREE);
}

static void add_term(Sum *sum, Term term) {
  if (!term.coefficient) return;
  if (!term.count) {
    sum->constant = wrapping_add(sum->constant, term.coefficient);
    return;
  }
  int at = sum->count;
  while (at > 0 && compare_products(&sum->terms[at - 1], &term) > 0) at--;
  Term *next = &sum->terms[at];
  size_t tail = (size_t)(sum->count - at) * sizeof(Term);
  if (at > 0 && next[-1].factors == term.factors) {
    next[-1].coefficient = wrapping_add(next[-1].coefficient, term.coefficient);
    if (next[-1].coefficient) return;
    memmove(next - 1, next, tail);
    sum->count--;
  } else if (sum->count < MAX_TERMS) {
    memmove(next + 1, next, tail);
    *next = term;
    sum->count++;
  } else {
    refuse_size(sum->ctx);
  }
}

static Interval term_range(const Term *term) {
  Interval range = {term->coefficient, term->coefficient};
  for (int k = 0; k < term->count; k++) range = interval_mul(range, term->factors[k]->range);
  return range;
}

static int64_t term_weight(const Term *term) {
  int64_t weight = 0;
  for (int k = 0; k < term->count; k++) {
    const Atom *atom = term->factors[k];
    weight += atom->left ? INT64_C(2) + atom->left->weight + atom->right->weight : 1;
  }
  return weight;
}

static const Dim *intern(Context *ctx, int64_t constant, const Term *terms, int count) {
  uint64_t key[2 * MAX_TERMS + 1];
  key[0] = (uint64_t)constant;
  for (int k = 0; k < count; k++) {
    key[2 * k + 1] = (uint64_t)terms[k].coefficient;
    key[2 * k + 2] = (uintptr_t)terms[k].factors;
  }
  size_t size = (2 * (size_t)count + 1) * sizeof key[0];
  Dim *d = map_get_bytes(&ctx->dims, key, size);
  if (d) return d;

  Term *own = NEW_ARRAY(ctx->arena, Term, count);
  d = NEW(ctx->arena, Dim);
  *d = (Dim){ctx, constant, count, own, {constant, constant}, 0, 0};
  for (int k = 0; k < count; k++) {
    own[k] = terms[k];
    d->range = interval_add(d->range, term_range(&own[k]));
    d->newest = own[k].factors[own[k].count - 1]->newest;
    d->weight = (int)min_int(d->weight + term_weight(&own[k]), INT32_MAX);
  }
  map_put_bytes(ctx->arena, &ctx->dims, key, size, d);
  return d;
}

static const Dim *finish_sum(const Sum *sum) {
  return intern(sum->ctx, sum->constant, sum->terms, sum->count);
}

const Dim *dim_constant(Context *ctx, int64_t value) {
  if (value < 0 || value >= COUNT_OF(ctx->small_dims)) return intern(ctx, value, NULL, 0);
  if (!ctx->small_dims[value]) ctx->small_dims[value] = intern(ctx, value, NULL, 0);
  return ctx->small_dims[value];
}

const Dim *dim_of_term(Context *ctx, const Term *term) {
  if (!term->count || !term->coefficient) return dim_constant(ctx, term->coefficient);
  Term shared = make_term(ctx, term->coefficient, term->factors, term->count);
  return intern(ctx, 0, &shared, 1);
}

const Dim *dim_of_atom(Context *ctx, const Atom *atom) {
  return atom->alone ? atom->alone : dim_of_term(ctx, &(Term){1, 1, &atom});
}

static const Dim *intern_atom(Context *ctx, Atom atom) {
  uintptr_t key[] = {atom.kind, (uintptr_t)atom.axis, (uintptr_t)atom.symbol, (uintptr_t)atom.left,
                     (uintptr_t)atom.right};
  const Dim *d = map_get_bytes(&ctx->atoms, key, sizeof key);
  if (d) return d;
  Atom *own = NEW(ctx->arena, Atom);
  *own = atom;
  d = own->alone = dim_of_atom(ctx, own);
  map_put_bytes(ctx->arena, &ctx->atoms, key, sizeof key, d);
  return d;
}

const Dim *dim_symbol(Value *symbol) {
  if (symbol->dim) return symbol->dim;
  Interval range = {symbol->lower ? symbol->lower->range.low : UNBOUNDED_BELOW,
                    symbol->upper ? symbol->upper->range.high : UNBOUNDED_ABOVE};
  range.high = max_int(range.low, range.high); // the variable of a loop that never runs
  return symbol->dim = intern_atom(
             symbol->type->ctx,
             (Atom){.kind = ATOM_SYMBOL, .symbol = symbol, .range = range, .newest = symbol->id});
}

const Dim *dim_axis(Context *ctx, int axis) {
  return intern_atom(ctx, (Atom){.kind = ATOM_AXIS, .axis = axis, .range = {0, UNBOUNDED_ABOVE}});
}

const Dim *dim_raw(AtomKind kind, const Dim *left, const Dim *right) {
  return intern_atom(left->ctx, (Atom){.kind = kind,
                                       .left = left,
                                       .right = right,
                                       .range = interval_apply(kind, left->range, right->range),
                                       .newest = (uint32_t)max_int(left->newest, right->newest)});
}

const Atom *dim_as_atom(const Dim *d) {
  bool alone = d->count == 1 && !d->constant && d->terms[0].coefficient == 1;
  return alone && d->terms[0].count == 1 ? d->terms[0].factors[0] : NULL;
}

Value *dim_as_symbol(const Dim *d) {
  const Atom *atom = dim_as_atom(d);
  return atom ? atom->symbol : NULL;
}

// --- Sums and products

/// Term k of d, where the constant counts as one more term.
static Term term_at(const Dim *d, int k) {
  return k < d->count ? d->terms[k] : (Term){d->constant, 0, NULL};
}

static void add_scaled(Sum *sum, const Dim *d, int64_t scale) {
  for (int k = 0; k <= d->count; k++) {
    Term term = term_at(d, k);
    term.coefficient = wrapping_mul(term.coefficient, scale);
    add_term(sum, term);
  }
}

static const Dim *combine(const Dim *a, int64_t a_scale, const Dim *b, int64_t b_scale) {
  Sum sum;
  start_sum(&sum, a->ctx, 0);
  add_scaled(&sum, a, a_scale);
  add_scaled(&sum, b, b_scale);
  return finish_sum(&sum);
}

const Dim *dim_add(const Dim *a, const Dim *b) {
  if (dim_is_constant(a)) return dim_add_int(b, a->constant);
  return dim_is_constant(b) ? dim_add_int(a, b->constant) : combine(a, 1, b, 1);
}

const Dim *dim_sub(const Dim *a, const Dim *b) {
  return dim_is(b, 0) ? a : a == b ? dim_constant(a->ctx, 0) : combine(a, 1, b, -1);
}

const Dim *dim_mul_int(const Dim *a, int64_t b) { return b == 1 ? a : combine(a, b, a, 0); }

const Dim *dim_add_int(const Dim *a, int64_t b) {
  return b ? intern(a->ctx, wrapping_add(a->constant, b), a->terms, a->count) : a;
}

const Dim *dim_varying_part(const Dim *d) {
  return d->constant ? intern(d->ctx, 0, d->terms, d->count) : d;
}

static Term multiply_terms(Context *ctx, Term a, Term b) {
  if (a.count + b.count > MAX_DEGREE) {
    refuse_size(ctx);
    return a;
  }
  const Atom *factors[MAX_DEGREE];
  int count = 0;
  for (int i = 0, j = 0; i < a.count || j < b.count;) {
    bool from_a = j == b.count || (i < a.count && compare_atoms(a.factors[i], b.factors[j]) <= 0);
    factors[count++] = from_a ? a.factors[i++] : b.factors[j++];
  }
  return make_term(ctx, wrapping_mul(a.coefficient, b.coefficient), factors, count);
}

const Dim *dim_mul(const Dim *a, const Dim *b) {
  if (dim_is_constant(b)) return dim_mul_int(a, b->constant);
  if (dim_is_constant(a)) return dim_mul_int(b, a->constant);
  Sum sum;
  start_sum(&sum, a->ctx, 0);
  for (int i = 0; i <= a->count; i++)
    for (int j = 0; j <= b->count; j++)
      add_term(&sum, multiply_terms(a->ctx, term_at(a, i), term_at(b, j)));
  return finish_sum(&sum);
}

// --- Long division

static const Dim *divide_term(Context *ctx, Term a, Term b) {
  if (a.coefficient == INT64_MIN || a.coefficient % b.coefficient) return NULL;
  const Atom *factors[MAX_DEGREE];
  int count = 0, matched = 0;
  for (int i = 0; i < a.count; i++) {
    if (matched < b.count && a.factors[i] == b.factors[matched])
      matched++;
    else
      factors[count++] = a.factors[i];
  }
  if (matched < b.count) return NULL;
  return dim_of_term(ctx, &(Term){a.coefficient / b.coefficient, count, factors});
}

Division divide_terms(const Dim *a, const Dim *b) {
  Context *ctx = a->ctx;
  Division d = {dim_constant(ctx, 0), a};
  if (dim_is(b, 0)) return d;
  Term leading = term_at(b, b->count ? b->count - 1 : 0);
  // Each step trades a term for smaller ones, so the division ends.
  for (int k = a->count - 1; k >= 0 && !ctx->failed; k--) {
    const Dim *part = divide_term(ctx, d.remainder->terms[k], leading);
    if (!part) continue;
    d = (Division){dim_add(d.quotient, part), dim_sub(d.remainder, dim_mul(part, b))};
    k = d.remainder->count;
  }
  if (dim_is_constant(b) && b->constant > 0) {
    int64_t whole = floor_div(d.remainder->constant, b->constant);
    d = (Division){dim_add_int(d.quotient, whole),
                   dim_add_int(d.remainder, wrapping_mul(whole, -b->constant))};
  }
  return d;
}

const Dim *dim_exact_div(const Dim *a, const Dim *b) {
  if (dim_is_constant(b) && b->constant < 0 && b->constant != INT64_MIN)
    return dim_exact_div(dim_mul_int(a, -1), dim_mul_int(b, -1));
  Division d = divide_terms(a, b);
  return dim_is(d.remainder, 0) && !dim_is(b, 0) ? d.quotient : NULL;
}
