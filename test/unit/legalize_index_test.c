// `legalize-index` on random expressions: the ops that it leaves are run one by one, and compared
// with the expression in 128-bit arithmetic.
#include "dialect/loop.h"
#include "passes/passes.h"
#include "support/integer.h"
#include "unit.h"

enum { EXPRESSIONS = 1500, POINTS = 24, SYMBOLS = 4, DEPTH = 3 };

typedef __int128 Wide;

/// The first may be negative; the last two are small enough for 32-bit division.
static const Interval BOUNDS[SYMBOLS] = {
    {INT64_MIN, INT64_MAX}, {0, INT64_MAX}, {-50, 1000}, {1, 60000}};

typedef struct Trial {
  Context *ctx;
  Random random;
  Element index;
  Op *function;
  const Dim *symbols[SYMBOLS], *expression;
  int64_t point[SYMBOLS];
  bool has_meaning; // at this point
  Scalar *values;   // by id
} Trial;

static const Dim *random_dim(Trial *trial, int depth) {
  int kind = random_in(&trial->random, 0, depth ? 10 : 2);
  if (kind == 0) return dim_constant(trial->ctx, random_in(&trial->random, -9, 17));
  if (kind <= 2) return trial->symbols[random_in(&trial->random, 0, SYMBOLS - 1)];
  const Dim *x = random_dim(trial, depth - 1), *y = random_dim(trial, depth - 1);
  switch (kind) {
  case 3: return dim_add(x, y);
  case 4: return dim_sub(x, y);
  case 5:
  case 6: return dim_mul(x, y);
  case 7: return dim_floordiv(x, dim_max_int(y, 0));
  case 8: return dim_mod(x, dim_max_int(y, 0));
  case 9: return dim_min(x, y);
  default: return dim_broadcast(x, y);
  }
}

static Wide exactly(Trial *trial, const Dim *d);

static Wide exact_atom(Trial *trial, const Atom *atom) {
  if (atom->symbol) return trial->point[atom->symbol->position];
  Wide x = exactly(trial, atom->left), y = exactly(trial, atom->right);
  switch (atom->kind) {
  case ATOM_MIN: return x < y ? x : y;
  case ATOM_MAX: return x > y ? x : y;
  case ATOM_BROADCAST: trial->has_meaning &= x == y || x == 1 || y == 1; return x == 1 ? y : x;
  default: break;
  }
  trial->has_meaning &= y > 0;
  if (y <= 0) return 0;
  Wide rest = x % y < 0 ? x % y + y : x % y;
  return atom->kind == ATOM_MOD ? rest : x / y - (x % y < 0);
}

static Wide exactly(Trial *trial, const Dim *d) {
  Wide sum = d->constant;
  for (const Term *term = d->terms; term < d->terms + d->count; term++) {
    Wide product = term->coefficient;
    for (int k = 0; k < term->count; k++) {
      Wide factor = exact_atom(trial, term->factors[k]);
      double estimate = (double)product * (double)factor;
      trial->has_meaning &= estimate > -0x1p110 && estimate < 0x1p110;
      product = trial->has_meaning ? product * factor : 0;
    }
    sum += product;
  }
  return sum;
}

/// The expression serves as data, as the condition of an assert, and as the arena's size.
static void build(Trial *trial, int width) {
  Context *ctx = trial->ctx;
  Op *module = module_create(ctx);
  trial->function = add_function(module, "f", NULL);
  for (int k = 0; k < SYMBOLS; k++) {
    const Dim *lower = BOUNDS[k].low == INT64_MIN ? NULL : dim_constant(ctx, BOUNDS[k].low);
    const Dim *upper = BOUNDS[k].high == INT64_MAX ? NULL : dim_constant(ctx, BOUNDS[k].high);
    trial->symbols[k] = add_symbol_arg(body_of(trial->function), "s", lower, upper);
  }
  const Dim *d = trial->expression = random_dim(trial, DEPTH);
  Builder b = builder_at_end(body_of(trial->function));
  Value *data = emit_value(&b, OP_DIM, NO_VALUES, DIMS(d), scalar_type(ctx, I64));
  Value *test = emit_value(&b, OP_HOLDS, NO_VALUES, DIMS(d), scalar_type(ctx, BOOL));
  emit(&b, OP_ASSERT, VALUES(test), NO_DIMS);
  emit_value(&b, OP_ARENA, NO_VALUES, NO_DIMS, buffer_type(ctx, U8, SHAPE(d)));
  emit(&b, OP_RETURN, VALUES(data), NO_DIMS);
  legalize_index_pass.run(&(PassRun){.ctx = ctx, .module = module, .options = {width}});
  assert_false(ctx->failed);
  trial->values = NEW_ARRAY(ctx->arena, Scalar, ctx->value_count + 1);
}

static void assert_exact(const Op *op, const Scalar *inputs, Scalar output) {
  Wide x = inputs[0].integer, y = inputs[1].integer;
  if (op->kind == OP_DIV || op->kind == OP_REM)
    assert_true(is_unsigned(element_of(result(op, 0))) ? y != 0 : y > 0);
  else
    assert_true(output.integer == (op->kind == OP_ADD   ? x + y
                                   : op->kind == OP_SUB ? x - y
                                                        : x * y));
}

static void compute(Trial *trial, const Op *op) {
  Element to = element_of(result(op, 0));
  Scalar inputs[3] = {0}, *output = &trial->values[result(op, 0)->id];
  if (op->kind == OP_CONSTANT) {
    *output = get_scalar(op, "value", to);
    return;
  }
  assert_true(has_trait(op, ELEMENTWISE));
  for (int k = 0; k < op->operands.count; k++) inputs[k] = trial->values[operand(op, k)->id];
  *output = fold_scalar(op->kind, element_of(operand(op, op->operands.count - 1)), to, inputs);
  // Where the expression has no meaning, neither have its ranges.
  bool is_division = op->kind == OP_DIV || op->kind == OP_REM;
  if (has_attr(op, "exact") && (trial->has_meaning || is_division))
    assert_exact(op, inputs, *output);
}

static void choose_point(Trial *trial, bool small) {
  int bits = element_info(trial->index)->bits;
  for (int k = 0; k < SYMBOLS; k++) {
    int shift = small ? 60 : 64 - bits + random_in(&trial->random, 0, 3) * (bits / 6);
    int64_t value = (int64_t)random_bits(&trial->random) >> shift;
    if (value < BOUNDS[k].low) value = ~value;
    trial->point[k] = max_int(min_int(value, BOUNDS[k].high), BOUNDS[k].low);
    trial->values[arg(body_of(trial->function), k)->id].integer = trial->point[k];
  }
}

/// At small points all is exact. At others, an overflow may be reported, but never missed.
static void check_point(Trial *trial, bool small) {
  choose_point(trial, small);
  trial->has_meaning = true;
  Wide truth = exactly(trial, trial->expression);
  FOR_OPS (op, body_of(trial->function)) {
    if (op->kind == OP_ASSERT) {
      bool passes = trial->values[operand(op, 0)->id].integer;
      assert_true(!trial->has_meaning || passes == (truth >= 0) || (!small && !passes));
    } else if (op->kind == OP_ARENA) {
      const Dim *d = op->dims.items[0];
      int64_t size = d->count ? trial->values[dim_as_symbol(d)->id].integer : d->constant;
      assert_true(!trial->has_meaning || size == truth || (!small && size < 0));
    } else if (op->kind == OP_RETURN) {
      assert_true(!trial->has_meaning || !small ||
                  trial->values[operand(op, 0)->id].integer == truth);
    } else {
      compute(trial, op);
    }
  }
}

static void check_width(int width) {
  for (int seed = 0; seed < EXPRESSIONS; seed++) {
    Trial trial = {.ctx = context_create(), .random = {seed}, .index = width == 32 ? I32 : I64};
    build(&trial, width);
    for (int k = 0; k < POINTS; k++) check_point(&trial, k % 2);
    context_destroy(trial.ctx);
  }
}

TEST(with_64_bits) { check_width(64); }
TEST(with_32_bits) { check_width(32); }

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(with_64_bits),
                                     cmocka_unit_test(with_32_bits)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
