// What checks have established about sizes, for the proofs that follow them.
//
// A fact is a least value for the part of a Dim that varies: `n - 2 >= 0` is kept as 2, under `n`.
#include "ir/dim_internal.h"

#include "support/integer.h"

struct Fact {
  const Dim *subject;
  int64_t least;
  const Fact *weaker; // about the same subject
};

int64_t dim_least(const Dim *d) {
  if (!d->ctx->facts.count || !is_modest(d->constant)) return d->range.low;
  const Fact *fact = map_get(&d->ctx->strongest_facts, dim_varying_part(d));
  return fact ? fact->least + d->constant : d->range.low;
}

/// What follows for the operands of an atom that is at least `least`.
static void assume_operands(const Atom *atom, int64_t least) {
  if (!atom->left) return;
  const Dim *left = dim_add_int(atom->left, -least), *right = dim_add_int(atom->right, -least);
  if (atom->kind == ATOM_FLOORDIV && dim_is_constant(right) && is_modest(right->constant))
    dim_assume(dim_add_int(atom->left, -least * atom->right->constant));
  if (atom->kind == ATOM_MIN || (atom->kind == ATOM_MAX && right->range.high < 0)) dim_assume(left);
  if (atom->kind == ATOM_MIN) dim_assume(right);
}

void dim_assume(const Dim *nonnegative) {
  Context *ctx = nonnegative->ctx;
  if (!is_modest(nonnegative->constant) || nonnegative->range.high < 0) return;
  if (dim_least(nonnegative) >= 0) return;
  const Dim *subject = dim_varying_part(nonnegative);
  Fact *fact = NEW(ctx->arena, Fact);
  *fact = (Fact){subject, -nonnegative->constant, map_get(&ctx->strongest_facts, subject)};
  map_put(ctx->arena, &ctx->strongest_facts, subject, fact);
  PUSH(ctx->arena, ctx->facts, fact);

  Term term = subject->terms[0];
  if (subject->count > 1 || term.count > 1 || term.coefficient < 1) return;
  if (term.coefficient == 1)
    assume_operands(term.factors[0], fact->least);
  else
    dim_assume(dim_add_int(dim_of_atom(ctx, term.factors[0]),
                           floor_div(nonnegative->constant, term.coefficient)));
}

Dims dim_assumed_since(Context *ctx, int kept) {
  Dims assumed = {0};
  FOR_EACH (fact, ctx->facts)
    if (fact_at >= kept) PUSH(ctx->arena, assumed, dim_add_int(fact->subject, -fact->least));
  return assumed;
}

void dim_forget(Context *ctx, int kept) {
  while (ctx->facts.count > kept) {
    const Fact *fact = ctx->facts.items[--ctx->facts.count];
    map_put(ctx->arena, &ctx->strongest_facts, fact->subject, fact->weaker);
  }
}
