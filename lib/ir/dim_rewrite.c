// Looking into Dims, and rebuilding them with parts replaced.
#include "ir/dim_internal.h"

#include "ir/op.h"

#define FOR_ATOMS(atom, d)                                                                         \
  for (const Term *term_ = (d)->terms; term_ < (d)->terms + (d)->count; term_++)                   \
    for (const Atom *const *at_ = term_->factors, *atom;                                           \
         at_ < term_->factors + term_->count && (atom = *at_); at_++)

static const Dim *replace_atom(const Atom *atom, DimReplacer *replacer, void *data) {
  if (!atom->left) return replacer(atom, data);
  const Dim *left = dim_replace(atom->left, replacer, data);
  const Dim *right = dim_replace(atom->right, replacer, data);
  return left == atom->left && right == atom->right ? NULL : dim_apply(atom->kind, left, right);
}

/// NULL if nothing in the term changes.
static const Dim *replace_term(Context *ctx, Term term, DimReplacer *replacer, void *data) {
  const Dim *product = NULL;
  for (int k = 0; k < term.count; k++) {
    const Dim *factor = replace_atom(term.factors[k], replacer, data);
    if (factor && !product) product = dim_of_term(ctx, &(Term){term.coefficient, k, term.factors});
    if (product) product = dim_mul(product, factor ? factor : dim_of_atom(ctx, term.factors[k]));
  }
  return product;
}

const Dim *dim_replace(const Dim *d, DimReplacer *replacer, void *data) {
  const Dim *sum = d;
  for (int k = 0; k < d->count; k++) {
    const Dim *term = replace_term(d->ctx, d->terms[k], replacer, data);
    if (term) sum = dim_add(dim_sub(sum, dim_of_term(d->ctx, &d->terms[k])), term);
  }
  return sum;
}

typedef struct Substitution {
  const Value *symbol;
  const Dim *replacement;
} Substitution;

static const Dim *substitute_leaf(const Atom *leaf, void *data) {
  const Substitution *substitution = data;
  return leaf->symbol == substitution->symbol ? substitution->replacement : NULL;
}

const Dim *dim_substitute(const Dim *d, const Value *symbol, const Dim *replacement) {
  return dim_replace(d, substitute_leaf, &(Substitution){symbol, replacement});
}

bool dim_uses(const Dim *d, const Dim *leaf) {
  if (d->newest < leaf->newest) return false;
  const Atom *wanted = dim_as_atom(leaf);
  FOR_ATOMS (atom, d) {
    if (atom == wanted) return true;
    if (atom->left && (dim_uses(atom->left, leaf) || dim_uses(atom->right, leaf))) return true;
  }
  return false;
}

static void add_symbol(Context *ctx, Values *symbols, Value *symbol) {
  FOR_EACH (known, *symbols)
    if (known == symbol) return;
  PUSH(ctx->arena, *symbols, symbol);
}

void dim_collect_symbols(const Dim *d, Values *symbols) {
  FOR_ATOMS (atom, d) {
    if (atom->symbol) add_symbol(d->ctx, symbols, atom->symbol);
    if (!atom->left) continue;
    dim_collect_symbols(atom->left, symbols);
    dim_collect_symbols(atom->right, symbols);
  }
}

const Dim *dim_slope(const Dim *d, const Dim *leaf) {
  Division parts = divide_terms(d, leaf);
  return dim_uses(parts.quotient, leaf) || dim_uses(parts.remainder, leaf) ? NULL : parts.quotient;
}

static int count_operations(const Dim *d) {
  int count = 0;
  FOR_ATOMS (atom, d)
    if (atom->left) count += 1 + count_operations(atom->left) + count_operations(atom->right);
  return count;
}

const Dim *dim_recombine(const Dim *d) {
  FOR_ATOMS (atom, d) {
    if (atom->kind != ATOM_MOD) continue;
    Division parts = divide_terms(d, dim_of_atom(d->ctx, atom));
    const Dim *whole = dim_mul(atom->right, dim_floordiv(atom->left, atom->right));
    const Dim *joined =
        dim_add(parts.remainder, dim_mul(parts.quotient, dim_sub(atom->left, whole)));
    if (count_operations(joined) + 1 < count_operations(d)) return dim_recombine(joined);
  }
  return d;
}
