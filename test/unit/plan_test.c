// `plan-memory` on random programs, judged by `check-plan` and by the reader of the stored plan.
#include <string.h>

#include "dialect/loop.h"
#include "passes/passes.h"
#include "runtime/plan.h"
#include "unit.h"

enum { PROGRAMS = 120, MAX_DEPTH = 3, SYMBOLS = 2, MAX_BUFFERS = 1000 };

typedef struct Program {
  Random random;
  Builder b;
  Op *module;
  Values buffers; // those in scope
  Dims symbols;   // likewise
} Program;

#define PICK(program, list) ((list).items[random_in(&(program)->random, 0, (list).count - 1)])

static const Dim *random_size(Program *program) {
  const Dim *x = PICK(program, program->symbols), *y = PICK(program, program->symbols);
  int kind = random_in(&program->random, 0, 6), scale = random_in(&program->random, 1, 40);
  switch (kind) {
  case 0:
  case 1: return number(&program->b, kind);
  case 2: return number(&program->b, scale);
  case 3: return dim_mul(x, y);
  case 4: return dim_add_int(x, -scale); // ill-shaped for a small x
  case 5: return dim_add(dim_ceildiv_int(x, scale), y);
  default: return dim_mul_int(x, scale);
  }
}

static Value *read_one(Program *program) {
  return load(&program->b, PICK(program, program->buffers), SHAPE(number(&program->b, 0)));
}

static void add_buffer(Program *program, bool as_view) {
  Builder *b = &program->b;
  const Type *type = buffer_type(b->ctx, I32, SHAPE(random_size(program)));
  Value *buffer = as_view ? emit_value(b, OP_SUBVIEW, VALUES(PICK(program, program->buffers)),
                                       DIMS(number(b, 0)), type)
                          : alloc_buffer(b, I32, type->shape);
  PUSH(b->ctx->arena, program->buffers, buffer);
}

static void add_late_symbol(Program *program, bool bounded) {
  Builder *b = &program->b;
  Op *op = emit(b, OP_BIND, VALUES(read_one(program)), NO_DIMS);
  const Dim *upper = bounded ? PICK(program, program->symbols) : NULL;
  PUSH(b->ctx->arena, program->symbols, add_symbol_result(op, number(b, 0), upper));
}

static void add_statements(Program *program, int count, int depth);

static void add_branch(Program *program, int depth) {
  Op *branch = begin_if(&program->b, cast(&program->b, read_one(program), BOOL));
  add_statements(program, 6, depth + 1);
  begin_else(&program->b, branch, NO_VALUES);
  add_statements(program, 6, depth + 1);
  end_if(&program->b, branch, NO_VALUES);
}

static void add_loop(Program *program, int depth) {
  For loop = begin_count(&program->b, LOOP_SERIAL, PICK(program, program->symbols));
  PUSH(program->b.ctx->arena, program->symbols, loop.i);
  add_statements(program, 8, depth + 1);
  program->symbols.count--;
  end_for(&program->b, loop, NO_VALUES);
}

static void add_statements(Program *program, int count, int depth) {
  int buffers = program->buffers.count, symbols = program->symbols.count;
  for (int k = 0; k < count; k++) {
    int kind = random_in(&program->random, 0, depth < MAX_DEPTH ? 15 : 13);
    if (kind < 6) {
      add_buffer(program, kind == 0);
    } else if (kind < 13) {
      Value *value = read_one(program);
      store(&program->b, value, PICK(program, program->buffers), SHAPE(number(&program->b, 0)));
    } else if (kind == 13) {
      add_late_symbol(program, k % 2);
    } else {
      (kind == 14 ? add_branch : add_loop)(program, depth);
    }
  }
  program->buffers.count = buffers;
  program->symbols.count = symbols;
}

static void run_pass(const Pass *pass, Op *module) {
  PassRun run = {.ctx = module->ctx, .module = module};
  for (int k = 0; k < MAX_PASS_OPTIONS; k++) run.options[k] = pass->options[k].fallback;
  pass->run(&run);
}

/// Every third has bounded symbols, and every other one is poisoned.
static Op *planned_program(int seed) {
  Context *ctx = context_create();
  Program program = {.random = {seed}, .module = module_create(ctx)};
  Op *entry = add_function(program.module, "main", NULL);
  set_flag(entry, "entry");
  if (seed % 2) set_flag(program.module, "poison_memory");
  program.b = builder_at_end(body_of(entry));
  const Dim *lower = dim_constant(ctx, 0), *upper = seed % 3 ? NULL : dim_constant(ctx, 100);
  PUSH(ctx->arena, program.symbols, add_symbol_arg(body_of(entry), "n", lower, upper));
  PUSH(ctx->arena, program.symbols, add_symbol_arg(body_of(entry), "m", lower, upper));
  add_buffer(&program, false);
  add_statements(&program, 30, 0);
  emit(&program.b, OP_RETURN, NO_VALUES, NO_DIMS);
  run_pass(&plan_memory_pass, program.module);
  if (ctx->failed) fail_msg("seed %d: %s", seed, ctx->error.message);
  return program.module;
}

TEST(plans_pass_the_checker) {
  for (int seed = 0; seed < PROGRAMS; seed++) {
    Op *module = planned_program(seed);
    run_pass(&check_plan_pass, module);
    if (module->ctx->failed) fail_msg("seed %d: %s", seed, module->ctx->error.message);
    context_destroy(module->ctx);
  }
}

static void assert_disjoint(const PlanBuffer *buffers, int count, PlanTotals totals) {
  int64_t most_alive = 0;
  for (const PlanBuffer *a = buffers; a < buffers + count; a++) {
    assert_true(a->offset % 64 == 0 && a->offset + a->size <= totals.arena_bytes);
    int64_t alive = 0;
    for (const PlanBuffer *b = buffers; b < buffers + count; b++) {
      if (b->first > a->first || b->last < a->first) continue;
      alive += (b->size + 63) / 64 * 64;
      assert_true(a == b || a->offset + a->size <= b->offset || b->offset + b->size <= a->offset);
    }
    if (alive > most_alive) most_alive = alive;
  }
  assert_int_equal(totals.live_bytes, most_alive);
}

static const Dim *value_at(const Atom *leaf, void *sizes) {
  const Value *symbol = leaf->symbol;
  if (symbol->op) return dim_replace(symbol->op->dims.items[0], value_at, sizes);
  return dim_constant(symbol->type->ctx, ((int64_t *)sizes)[symbol->position]);
}

TEST(stored_plans_agree_with_the_code) {
  for (int seed = 0; seed < PROGRAMS; seed++) {
    Op *module = planned_program(seed);
    const Blob *blob = get_blob(module, "plan");
    Plan plan;
    assert_true(plan_open(&plan, blob->bytes, blob->size));
    assert_string_equal(plan_symbol_name(&plan, 1), "m");
    assert_in_range(plan.buffer_count, 1, MAX_BUFFERS);

    int64_t sizes[SYMBOLS] = {seed % 5, seed % 97};
    PlanBuffer buffers[MAX_BUFFERS];
    PlanTotals totals;
    assert_int_equal(plan_evaluate(&plan, sizes, 1, &totals, buffers), PLAN_OK);
    assert_disjoint(buffers, plan.buffer_count, totals);
    const Dim *bytes = body_of(find_function(module, "arena_size"))->last->dims.items[0];
    assert_true(dim_is(dim_replace(bytes, value_at, sizes), totals.arena_bytes));
    assert_true(seed % 3 || dim_is_constant(bytes));
    context_destroy(module->ctx);
  }
}

TEST(damaged_plans_are_refused_or_harmless) {
  Op *module = planned_program(1);
  const Blob *blob = get_blob(module, "plan");
  Plan plan;
  PlanTotals totals;
  for (size_t size = 0; size < blob->size; size++)
    assert_false(plan_open(&plan, blob->bytes, size));

  unsigned char *bytes = test_malloc(blob->size);
  for (size_t at = 0; at < blob->size; at++) {
    memcpy(bytes, blob->bytes, blob->size);
    bytes[at] ^= 1 << at % 8;
    bool opens = plan_open(&plan, bytes, blob->size);
    assert_false(opens && at < 8); // the magic number and the version
    if (opens)
      assert_int_not_equal(plan_evaluate(&plan, (int64_t[MAX_BUFFERS]){3, 5}, 1, &totals, NULL),
                           PLAN_NO_MEMORY);
  }
  test_free(bytes);

  assert_true(plan_open(&plan, blob->bytes, blob->size));
  int64_t vast[SYMBOLS] = {INT64_MAX, INT64_MAX};
  assert_int_equal(plan_evaluate(&plan, vast, 1, &totals, NULL), PLAN_OVERFLOW);
  context_destroy(module->ctx);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(plans_pass_the_checker),
      cmocka_unit_test(stored_plans_agree_with_the_code),
      cmocka_unit_test(damaged_plans_are_refused_or_harmless),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
