// Turns dims into machine arithmetic.
//
// A polynomial is factored by its innermost atom, again and again:
//
//   n*C*H + c*H + h   ->   (n*(C*H) + c*H) + h
//
// Each loop then adds one product to a sum that the loops around it have made.
#include "passes/legalize/index/expr.h"

static const Interval DIVIDES_IN_32_BITS = {0, UINT32_MAX};

void define_symbol(ExprGraph *graph, Value *symbol, Expr *x) {
  map_put(graph->ctx->arena, &graph->symbols, symbol, x);
}

static Expr *expand_symbol(ExprGraph *graph, Value *symbol) {
  Expr *x = map_get(&graph->symbols, symbol);
  if (x) return x;
  x = expr_leaf(graph, symbol, graph->index, home_of(symbol));
  define_symbol(graph, symbol, x);
  return x;
}

/// OP_DIV or OP_REM of numbers that are not negative.
static Expr *divide_unsigned(ExprGraph *graph, OpKind kind, Expr *x, Expr *divisor) {
  bool is_narrow = x->element == I32 || (is_within(x->range, DIVIDES_IN_32_BITS) &&
                                         divisor->range.high <= DIVIDES_IN_32_BITS.high);
  Element element = is_narrow ? U32 : U64;
  Expr *left = expr_cast(graph, x, element);
  Expr *right = expr_cast(graph, divisor, element);
  // Even a divisor that is known to be positive may be hoisted above the check that makes it so.
  if (right->kind != OP_CONSTANT || right->range.low == 0)
    right = expr_binary_int(graph, OP_MAX, right, 1);
  return expr_cast(graph, expr_binary(graph, kind, left, right), x->element);
}

static Expr *expand_division(ExprGraph *graph, const Atom *atom, Expr *x, Expr *divisor) {
  bool is_mod = atom->kind == ATOM_MOD;
  int64_t fixed = divisor->kind == OP_CONSTANT ? divisor->range.low : 0;
  if (fixed > 0 && (fixed & (fixed - 1)) == 0)
    return is_mod ? expr_binary_int(graph, OP_AND, x, fixed - 1)
                  : expr_binary_int(graph, OP_SHR, x, __builtin_ctzll(fixed));

  OpKind kind = is_mod ? OP_REM : OP_DIV;
  if (x->range.low >= 0 || dim_proves_nonnegative(atom->left))
    return divide_unsigned(graph, kind, expr_refine(x, (Interval){0, INT64_MAX}), divisor);

  // For a negative x, floordiv(x, d) is ~(~x / d), and mod(x, d) is ~(~x % d) + d.
  Expr *sign = expr_binary_int(graph, OP_SHR, x, element_info(x->element)->bits - 1);
  Expr *folded = expr_binary(graph, OP_XOR, x, sign);
  expr_refine(folded, (Interval){0, x->range.high > ~x->range.low ? x->range.high : ~x->range.low});
  Expr *answer = expr_binary(graph, OP_XOR, divide_unsigned(graph, kind, folded, divisor), sign);
  if (!is_mod) return answer;
  return expr_binary(graph, OP_ADD, answer, expr_binary(graph, OP_AND, divisor, sign));
}

static Expr *expand(ExprGraph *graph, const Dim *d, Element element);

static Expr *expand_atom(ExprGraph *graph, const Atom *atom, Element element) {
  if (atom->kind == ATOM_SYMBOL)
    return expr_cast(graph, expr_refine(expand_symbol(graph, atom->symbol), atom->range), element);
  if (atom->kind == ATOM_AXIS) {
    fail(graph->ctx, graph->function->location, "$%d has no meaning outside a view", atom->axis);
    return expr_constant(graph, element, 0);
  }
  Expr *x = expand(graph, atom->left, element);
  Expr *y = expand(graph, atom->right, element);
  switch (atom->kind) {
  case ATOM_MIN: return expr_binary(graph, OP_MIN, x, y);
  case ATOM_MAX: return expr_binary(graph, OP_MAX, x, y);
  case ATOM_BROADCAST: return expr_select(graph, expr_binary_int(graph, OP_EQ, x, 1), y, x);
  default: return expand_division(graph, atom, x, y);
  }
}

static Expr *expand_factor(ExprGraph *graph, const Atom *atom, Element element) {
  return expand(graph, dim_of_atom(graph->ctx, atom), element);
}

static int find_factor(const Term *term, const Atom *atom) {
  for (int k = 0; k < term->count; k++)
    if (term->factors[k] == atom) return k;
  return -1;
}

/// Among the deepest atoms, the one in most terms; among those, the newest.
static const Atom *choose_pivot(ExprGraph *graph, const Dim *d, Element element) {
  const Atom *best = NULL;
  int best_depth = -1, best_uses = 0;
  for (const Term *term = d->terms; term < d->terms + d->count; term++) {
    for (int k = 0; k < term->count; k++) {
      const Atom *atom = term->factors[k];
      int depth = expand_factor(graph, atom, element)->depth, uses = 0;
      for (int t = 0; t < d->count; t++) uses += find_factor(&d->terms[t], atom) >= 0;
      if (depth < best_depth || (depth == best_depth && uses < best_uses)) continue;
      best = atom;
      best_depth = depth;
      best_uses = uses;
    }
  }
  return best;
}

static const Dim *term_without(Context *ctx, const Term *term, int position) {
  const Dim *product = dim_constant(ctx, term->coefficient);
  for (int k = 0; k < term->count; k++)
    if (k != position) product = dim_mul(product, dim_of_atom(ctx, term->factors[k]));
  return product;
}

/// Whether `d` is better subtracted than added.
static bool is_all_negative(const Dim *d) {
  for (int k = 0; k < d->count; k++)
    if (d->terms[k].coefficient > 0 || d->terms[k].coefficient == INT64_MIN) return false;
  return d->constant > INT64_MIN && (d->count ? d->constant <= 0 : d->constant < 0);
}

/// A lone product of symbols is scaled last, so that 4*n*m and 16*n*m share n*m.
static Expr *expand_scaled_product(ExprGraph *graph, const Dim *d, Element element) {
  Term term = d->terms[0];
  if (d->count > 1 || d->constant || term.count < 2 || term.coefficient == 1) return NULL;
  for (int k = 0; k < term.count; k++)
    if (expand_factor(graph, term.factors[k], element)->depth > 0) return NULL;
  term.coefficient = 1;
  Expr *product = expand(graph, dim_of_term(graph->ctx, &term), element);
  return expr_binary_int(graph, OP_MUL, product, d->terms[0].coefficient);
}

/// d = rest + pivot * slope
static Expr *expand_polynomial(ExprGraph *graph, const Dim *d, Element element) {
  Context *ctx = graph->ctx;
  const Atom *pivot = choose_pivot(graph, d, element);
  const Dim *slope = dim_constant(ctx, 0), *rest = dim_constant(ctx, d->constant);
  for (const Term *term = d->terms; term < d->terms + d->count; term++) {
    int position = find_factor(term, pivot);
    if (position >= 0)
      slope = dim_add(slope, term_without(ctx, term, position));
    else
      rest = dim_add(rest, dim_of_term(ctx, term));
  }
  bool subtracts = !dim_is(rest, 0) && is_all_negative(slope);
  bool subtracts_rest = !subtracts && rest->count && is_all_negative(rest);
  Expr *outer = expand(graph, subtracts_rest ? dim_mul_int(rest, -1) : rest, element);
  Expr *scale = expand(graph, subtracts ? dim_mul_int(slope, -1) : slope, element);
  Expr *inner = expr_binary(graph, OP_MUL, expand_factor(graph, pivot, element), scale);
  if (subtracts_rest) return expr_binary(graph, OP_SUB, inner, outer);
  return expr_binary(graph, subtracts ? OP_SUB : OP_ADD, outer, inner);
}

static Expr *expand(ExprGraph *graph, const Dim *d, Element element) {
  if (dim_is_constant(d) || graph->ctx->failed) return expr_constant(graph, element, d->constant);
  Map *known = element == I32 ? &graph->narrow_dims : &graph->wide_dims;
  Expr *x = map_get(known, d);
  if (x) return x;
  const Atom *atom = dim_as_atom(d);
  x = atom ? expand_atom(graph, atom, element) : expand_scaled_product(graph, d, element);
  if (!x) x = expand_polynomial(graph, d, element);
  map_put(graph->ctx->arena, known, d, expr_refine(x, d->range));
  return x;
}

static bool needs_64_bits(int64_t value) { return value < -INT32_MAX || value > INT32_MAX; }

static bool has_wide_constant(const Dim *d) {
  for (const Term *term = d->terms; term < d->terms + d->count; term++) {
    if (needs_64_bits(term->coefficient)) return true;
    for (int k = 0; k < term->count; k++) {
      const Atom *atom = term->factors[k];
      if (atom->left && (has_wide_constant(atom->left) || has_wide_constant(atom->right)))
        return true;
    }
  }
  return needs_64_bits(d->constant);
}

static Element element_for(const Dim *d, Element wanted) {
  return wanted == I32 && has_wide_constant(d) ? I64 : wanted;
}

Expr *expand_dim(ExprGraph *graph, const Dim *d, Element element) {
  return expr_cast(graph, expand(graph, d, element_for(d, element)), element);
}

static int depth_of_term(ExprGraph *graph, const Term *term, Element element) {
  return expand(graph, dim_of_term(graph->ctx, term), element)->depth;
}

/// d >= 0 becomes a comparison with what varies fastest alone on one side, or else with the
/// negative terms on one side. That saves an operation, and one chance to overflow.
static Expr *expand_comparison(ExprGraph *graph, const Dim *d) {
  Context *ctx = graph->ctx;
  Element element = element_for(d, graph->index);
  int depth = expand(graph, d, element)->depth;
  const Dim *inner = dim_constant(ctx, 0), *positive = inner;
  for (const Term *term = d->terms; term < d->terms + d->count; term++) {
    if (depth_of_term(graph, term, element) < depth) continue;
    inner = dim_add(inner, dim_of_term(ctx, term));
    if (term->coefficient > 0) positive = dim_add(positive, dim_of_term(ctx, term));
  }
  const Dim *large = dim_is(positive, 0)       ? dim_sub(d, inner)
                     : inner->count < d->count ? inner
                                               : positive;
  Expr *small = expand(graph, dim_sub(large, d), element);
  return expr_binary(graph, OP_LE, small, expand(graph, large, element));
}

Expr *expand_holds(ExprGraph *graph, Dims nonnegative) {
  Exprs tests = {0};
  FOR_EACH (d, nonnegative) {
    if (dim_is_constant(d) && d->constant < 0) return expr_constant(graph, BOOL, false);
    if (dim_is_constant(d)) continue;
    // Outer tests come first, so that they are combined outside the loops too.
    PUSH(graph->ctx->arena, tests, expand_comparison(graph, d));
    for (int k = tests.count - 1; k && tests.items[k - 1]->depth > tests.items[k]->depth; k--) {
      Expr *deeper = tests.items[k - 1];
      tests.items[k - 1] = tests.items[k];
      tests.items[k] = deeper;
    }
  }
  Expr *all = NULL;
  FOR_EACH (test, tests) all = all ? expr_binary(graph, OP_AND, all, test) : test;
  return all ? all : expr_constant(graph, BOOL, true);
}
