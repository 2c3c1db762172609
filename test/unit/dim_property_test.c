// The dimension algebra against plain arithmetic.
//
// A world has a few symbols, with constant, symbolic or no bounds, and sample points inside those
// bounds. Each random expression is computed twice: as a Dim, and directly at every point. What the
// algebra then says about the Dim must be true at each point where the expression has a meaning.
#include <inttypes.h>
#include <stdlib.h>

#include "ir/print.h"
#include "support/integer.h"
#include "unit.h"

enum { WORLDS = 200, SYMBOLS = 4, POINTS = 48, EXPRESSIONS = 50, LARGEST_VALUE = 100000 };

typedef struct Expression {
  const Dim *dim;
  const char *source; // before any simplification
  int64_t values[POINTS];
  bool defined[POINTS];
} Expression;

typedef struct World {
  Context *ctx;
  Random random;
  int seed, count;
  Value *symbols[SYMBOLS];
  Expression made[SYMBOLS + EXPRESSIONS]; // the symbols come first
} World;

typedef enum Operator {
  ADD,
  SUB,
  MUL,
  FLOORDIV,
  CEILDIV,
  MOD,
  MIN,
  MAX,
  BROADCAST,
  EQUALS
} Operator;

static const struct {
  const char *name;
  const Dim *(*build)(const Dim *, const Dim *);
} operators[] = {
    {"add", dim_add},           {"sub", dim_sub},         {"mul", dim_mul},
    {"floordiv", dim_floordiv}, {"ceildiv", dim_ceildiv}, {"mod", dim_mod},
    {"min", dim_min},           {"max", dim_max},         {"broadcast", dim_broadcast},
    {"equals", dim_equals},
};

static int64_t compute(Operator how, int64_t a, int64_t b) {
  enum { ANY_QUOTIENT = 3 };
  switch (how) {
  case ADD: return a + b;
  case SUB: return a - b;
  case MUL: return a * b;
  case FLOORDIV: return b > 0 ? floor_div(a, b) : ANY_QUOTIENT;
  case CEILDIV: return b > 0 ? ceil_div(a, b) : ANY_QUOTIENT;
  case MOD: return a - b * compute(FLOORDIV, a, b);
  case MIN: return min_int(a, b);
  case MAX: return max_int(a, b);
  case BROADCAST: return a == 1 ? b : a;
  default: return a == b;
  }
}

static bool has_meaning(Operator how, int64_t a, int64_t b) {
  if (how == BROADCAST) return a >= 0 && b >= 0 && (a == b || a == 1 || b == 1);
  return how == FLOORDIV || how == CEILDIV || how == MOD ? b > 0 : true;
}

static int64_t evaluate(const World *w, const Dim *dim, int point);

static int64_t evaluate_atom(const World *w, const Atom *atom, int point) {
  static const Operator of_atom[] = {[ATOM_FLOORDIV] = FLOORDIV,
                                     [ATOM_MOD] = MOD,
                                     [ATOM_MIN] = MIN,
                                     [ATOM_MAX] = MAX,
                                     [ATOM_BROADCAST] = BROADCAST};
  for (int k = 0; k < SYMBOLS; k++)
    if (atom->kind == ATOM_SYMBOL && atom->symbol == w->symbols[k]) return w->made[k].values[point];
  return compute(of_atom[atom->kind], evaluate(w, atom->left, point),
                 evaluate(w, atom->right, point));
}

static int64_t evaluate(const World *w, const Dim *dim, int point) {
  int64_t sum = dim->constant;
  for (const Term *term = dim->terms; term < dim->terms + dim->count; term++) {
    int64_t product = term->coefficient;
    for (int k = 0; k < term->count; k++) product *= evaluate_atom(w, term->factors[k], point);
    sum += product;
  }
  return sum;
}

static Expression literal(const World *w, int64_t value) {
  Expression e = {.dim = dim_constant(w->ctx, value)};
  e.source = dim_text(e.dim);
  for (int point = 0; point < POINTS; point++) {
    e.values[point] = value;
    e.defined[point] = true;
  }
  return e;
}

static Expression combine(const World *w, Operator how, Expression a, Expression b) {
  Expression e = {0};
  bool anywhere = false;
  for (int point = 0; point < POINTS; point++) {
    int64_t x = a.values[point], y = b.values[point];
    e.defined[point] = a.defined[point] && b.defined[point] && has_meaning(how, x, y) &&
                       llabs(compute(how, x, y)) <= LARGEST_VALUE;
    e.values[point] = e.defined[point] ? compute(how, x, y) : 0;
    anywhere |= e.defined[point];
  }
  if (!anywhere) return a;
  e.dim = operators[how].build(a.dim, b.dim);
  e.source = arena_printf(w->ctx->arena, "%s(%s, %s)", operators[how].name, a.source, b.source);
  return e;
}

static Expression earlier(World *w) { return w->made[random_in(&w->random, 0, w->count - 1)]; }

static Expression random_operand(World *w) {
  switch (random_in(&w->random, 0, 3)) {
  case 0: return literal(w, random_in(&w->random, -2, 8));
  case 1: return w->made[random_in(&w->random, 0, (int)min_int(SYMBOLS, w->count) - 1)];
  default: return earlier(w);
  }
}

static Expression random_expression(World *w) {
  Expression a = random_operand(w), b = random_operand(w);
  // Tiled and flattened positions, which have the most rules, would be rare by chance.
  switch (random_in(&w->random, 0, 9)) {
  case 0: return combine(w, ADD, combine(w, MUL, a, b), random_operand(w));
  case 1: return combine(w, FLOORDIV, combine(w, ADD, combine(w, MUL, a, b), earlier(w)), b);
  case 2: return combine(w, MOD, combine(w, ADD, combine(w, MUL, a, b), earlier(w)), b);
  case 3: {
    Expression whole = combine(w, MUL, combine(w, FLOORDIV, a, b), b);
    Expression rest = combine(w, MOD, a, b);
    return combine(w, MUL, combine(w, ADD, whole, rest), random_operand(w));
  }
  default: return combine(w, (Operator)random_in(&w->random, ADD, EQUALS), a, b);
  }
}

static void add_symbol(World *w) {
  Expression low = literal(w, random_in(&w->random, 0, 3) ? random_in(&w->random, 0, 1) : -4);
  if (w->count && !random_in(&w->random, 0, 4)) low = random_expression(w);
  Expression high = combine(w, ADD, low, literal(w, random_in(&w->random, 0, 12)));
  if (w->count && random_in(&w->random, 0, 1))
    high = combine(w, SUB, random_expression(w), literal(w, 1));

  Value *symbol = w->symbols[w->count] = value_create(scalar_type(w->ctx, INDEX));
  symbol->name = arena_printf(w->ctx->arena, "%c", 'a' + w->count);
  if (random_in(&w->random, 0, 7)) symbol->lower = low.dim;
  if (random_in(&w->random, 0, 3)) symbol->upper = high.dim;
  Expression e = {.dim = dim_symbol(symbol), .source = symbol->name};
  for (int point = 0; point < POINTS; point++) {
    int from = (int)low.values[point] - (symbol->lower ? 0 : 9);
    int to = (int)high.values[point] + (symbol->upper ? 0 : 9);
    e.defined[point] = low.defined[point] && high.defined[point] && from <= to;
    if (!e.defined[point]) continue;
    int end = random_in(&w->random, 0, 1) ? from : to;
    e.values[point] = random_in(&w->random, 0, 2) ? random_in(&w->random, from, to) : end;
  }
  w->made[w->count++] = e;
}

static const char *describe_symbols(const World *w, int point) {
  Text text = {.arena = w->ctx->arena};
  for (int k = 0; k < SYMBOLS; k++) {
    const Value *symbol = w->symbols[k];
    text_printf(&text, "  %s = %" PRId64 " in [%s, %s]\n", symbol->name, w->made[k].values[point],
                symbol->lower ? dim_text(symbol->lower) : "",
                symbol->upper ? dim_text(symbol->upper) : "");
  }
  return text_string(&text);
}

/// Fails unless `truth` is so at every `point` where the expression has a meaning.
#define CHECK(w, e, answer, truth)                                                                 \
  for (int point = 0; point < POINTS; point++)                                                     \
    if ((e)->defined[point] && !(truth))                                                           \
  fail_msg("world %d: %s\n  for %s\n  which became %s\n  with the answer %s\n%s", (w)->seed,       \
           #truth, (e)->source, dim_text((e)->dim), dim_text(answer), describe_symbols(w, point))

/// Returns whether the algebra had an answer to check.
typedef bool Property(World *w, const Expression *e);

static void check_property(Property *property) {
  int answers = 0;
  for (int seed = 0; seed < WORLDS; seed++) {
    World w = {.ctx = context_create(), .random = {(uint64_t)seed}, .seed = seed};
    while (w.count < SYMBOLS) add_symbol(&w);
    while (w.count < COUNT_OF(w.made)) {
      Expression e = random_expression(&w);
      if (w.ctx->failed) break; // it has grown past what the algebra takes
      for (int k = 0; k < SYMBOLS; k++)
        for (int point = 0; point < POINTS; point++) e.defined[point] &= w.made[k].defined[point];
      answers += property(&w, &e);
      w.made[w.count++] = e;
    }
    context_destroy(w.ctx);
  }
  // An algebra that never answered would pass everything else.
  assert_true(answers > WORLDS * EXPRESSIONS / 20);
}

static bool keeps_value(World *w, const Expression *e) {
  CHECK(w, e, e->dim, evaluate(w, e->dim, point) == e->values[point]);
  CHECK(w, e, dim_constant(w->ctx, e->dim->range.low), e->dim->range.low <= e->values[point]);
  CHECK(w, e, dim_constant(w->ctx, e->dim->range.high), e->values[point] <= e->dim->range.high);
  return true;
}

/// Another expression, with `e` narrowed to where both have a meaning.
static Expression partner(World *w, Expression *e) {
  Expression other = random_operand(w);
  for (int point = 0; point < POINTS; point++) e->defined[point] &= other.defined[point];
  return other;
}

static bool proves_only_truths(World *w, const Expression *e) {
  Expression x = *e, y = partner(w, &x);
  bool nonnegative = dim_proves_nonnegative(x.dim), le = dim_proves_le(x.dim, y.dim);
  bool lt = dim_proves_lt(x.dim, y.dim), different = dim_proves_different(x.dim, y.dim);
  CHECK(w, &x, x.dim, !nonnegative || x.values[point] >= 0);
  CHECK(w, &x, y.dim, !le || x.values[point] <= y.values[point]);
  CHECK(w, &x, y.dim, !lt || x.values[point] < y.values[point]);
  CHECK(w, &x, y.dim, !different || x.values[point] != y.values[point]);
  return le && !dim_is_constant(x.dim);
}

/// What follows from an assumption need be true only where that is.
static bool reasons_from_facts(World *w, const Expression *e) {
  Expression fact = combine(w, SUB, earlier(w), literal(w, random_in(&w->random, 0, 3))), x = *e;
  for (int point = 0; point < POINTS; point++)
    x.defined[point] &= fact.defined[point] && fact.values[point] >= 0;
  bool was_proven = dim_proves_nonnegative(x.dim);
  dim_assume(fact.dim);
  assert_true(fact.dim->range.high < 0 || dim_proves_nonnegative(fact.dim));
  Expression y = partner(w, &x), z = combine(w, (Operator)random_in(&w->random, MOD, MAX), x, y);
  keeps_value(w, &z);
  bool has_answered = proves_only_truths(w, &x);
  dim_forget(w->ctx, 0);
  assert_true(dim_proves_nonnegative(x.dim) == was_proven);
  return has_answered;
}

static bool selects(World *w, const Expression *e) {
  Expression x = *e, y = partner(w, &x), z = partner(w, &x);
  const Dim *picked = dim_select(dim_step(x.dim), y.dim, z.dim);
  CHECK(w, &x, picked,
        evaluate(w, picked, point) == (x.values[point] >= 0 ? y.values[point] : z.values[point]));
  return true;
}

static bool divides_exactly(World *w, const Expression *e) {
  Expression x = *e, y = partner(w, &x);
  const Dim *quotient = dim_exact_div(x.dim, y.dim);
  if (quotient)
    CHECK(w, &x, quotient, evaluate(w, quotient, point) * y.values[point] == x.values[point]);
  return quotient;
}

static bool recombines(World *w, const Expression *e) {
  const Dim *joined = dim_recombine(e->dim);
  CHECK(w, e, joined, evaluate(w, joined, point) == e->values[point]);
  return true;
}

static bool has_slope(World *w, const Expression *e) {
  const Dim *leaf = w->made[random_in(&w->random, 0, SYMBOLS - 1)].dim;
  if (!dim_as_symbol(leaf)) return false;
  const Dim *slope = dim_slope(e->dim, leaf);
  if (!slope) return false;
  const Dim *rest = dim_sub(e->dim, dim_mul(slope, leaf));
  CHECK(w, e, slope, !dim_uses(slope, leaf) && !dim_uses(rest, leaf));
  CHECK(w, e, slope,
        evaluate(w, slope, point) * evaluate(w, leaf, point) + evaluate(w, rest, point) ==
            e->values[point]);
  return !dim_is(slope, 0);
}

static bool is_bounded(World *w, const Expression *e) {
  Value *symbol = w->symbols[random_in(&w->random, 0, SYMBOLS - 1)];
  const Dim *leaf = dim_symbol(symbol);
  if (!dim_as_symbol(leaf)) return false;
  const Dim *high = dim_upper_bound(e->dim, symbol);
  const Dim *low = dim_upper_bound(dim_mul_int(e->dim, -1), symbol);
  if (low) low = dim_mul_int(low, -1);
  if (low) CHECK(w, e, low, !dim_uses(low, leaf) && evaluate(w, low, point) <= e->values[point]);
  if (high)
    CHECK(w, e, high, !dim_uses(high, leaf) && e->values[point] <= evaluate(w, high, point));
  return high && high != e->dim;
}

/// Replacing a symbol changes nothing at the points where the replacement is equal to it.
static bool substitutes(World *w, const Expression *e) {
  int k = random_in(&w->random, 0, SYMBOLS - 1);
  Expression x = *e, y = partner(w, &x);
  const Dim *replaced = dim_substitute(x.dim, w->symbols[k], y.dim);
  CHECK(w, &x, replaced,
        y.values[point] != w->made[k].values[point] ||
            evaluate(w, replaced, point) == x.values[point]);
  return replaced != x.dim;
}

TEST(simplification_and_intervals) { check_property(keeps_value); }
TEST(proofs) { check_property(proves_only_truths); }
TEST(assumptions) { check_property(reasons_from_facts); }
TEST(selection) { check_property(selects); }
TEST(exact_division) { check_property(divides_exactly); }
TEST(recombination) { check_property(recombines); }
TEST(slopes) { check_property(has_slope); }
TEST(bounds) { check_property(is_bounded); }
TEST(substitution) { check_property(substitutes); }

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(simplification_and_intervals),
      cmocka_unit_test(proofs),
      cmocka_unit_test(assumptions),
      cmocka_unit_test(selection),
      cmocka_unit_test(exact_division),
      cmocka_unit_test(recombination),
      cmocka_unit_test(slopes),
      cmocka_unit_test(bounds),
      cmocka_unit_test(substitution),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
