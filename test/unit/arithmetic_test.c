// Compiled arithmetic against `fold_scalar`, which defines it, on the values at which machines and
// approximations go wrong. Level 0 gives scalar code, and level 1 vectors with a masked tail.
#include <float.h>
#include <math.h>
#include <string.h>

#include "cairn/compiler.h"
#include "cairn/runtime.h"
#include "dialect/arith.h"
#include "unit.h"

enum { MOST_OUTPUTS = 64, EDGES = 45, SWEEP = 100001 };

typedef struct Computation {
  OpKind kind;
  Element to;
  bool nonpositive, is_exact;
} Computation;

/// One model: several computations on the same two inputs.
typedef struct Trial {
  Arena arena;
  Element from;
  int count;
  void *inputs[2];
  VEC(Computation) computations;
} Trial;

typedef struct Function {
  OpKind kind;
  long double (*exact)(long double);
} Function;

static const Function functions[] = {
    {OP_EXP, expl},   {OP_LOG, logl},   {OP_TANH, tanhl},   {OP_ERF, erfl},     {OP_SIN, sinl},
    {OP_COS, cosl},   {OP_TAN, tanl},   {OP_ASIN, asinl},   {OP_ACOS, acosl},   {OP_ATAN, atanl},
    {OP_SINH, sinhl}, {OP_COSH, coshl}, {OP_ASINH, asinhl}, {OP_ACOSH, acoshl}, {OP_ATANH, atanhl},
};

/// The functions come from the wider long double.
static long double wanted_real(Computation c, const Scalar *in, Scalar folded) {
  if (c.kind == OP_POW && in[0].real > 0) return powl(in[0].real, in[1].real);
  for (int k = 0; k < COUNT_OF(functions); k++)
    if (functions[k].kind == c.kind) return functions[k].exact(in[0].real);
  return folded.real;
}

/// The errors that docs/numerics.md states, in units in the last place.
static double allowed_error(Computation c, Element from, double x) {
  if (c.nonpositive) return 3 - x / 16;
  if (c.is_exact) return 0.01;
  if ((c.kind == OP_EXP || c.kind == OP_TANH || c.kind == OP_ERF) && from == F32) return 6;
  if (c.kind == OP_TAN || c.kind == OP_ACOSH) return 4;
  return c.kind == OP_POW || (c.kind >= OP_EXP && c.kind <= OP_ATANH) ? 3 : 0;
}

static const char *model_text(Trial *trial) {
  Text text = {.arena = &trial->arena};
  const char *type =
      arena_printf(&trial->arena, "tensor<[%d], %s>", trial->count, element_name(trial->from));
  text_printf(&text, "func @main(%%x: %s, %%y: %s) {entry} {\n", type, type);
  for (int k = 0; k < trial->computations.count; k++) {
    Computation c = trial->computations.items[k];
    text_printf(&text, "%%r%d = %s %s %s : tensor<[%d], %s>\n", k, op_info(c.kind)->name,
                op_info(c.kind)->min_operands == 1 ? "%x" : "%x, %y",
                c.nonpositive ? "{nonpositive}" : "", trial->count, element_name(c.to));
  }
  for (int k = 0; k < trial->computations.count; k++)
    text_printf(&text, "%s%%r%d", k ? ", " : "return ", k);
  text_append(&text, "\n}\n");
  return text_string(&text);
}

static bool is_close(Computation c, double got, long double exact, double allowed) {
  double wanted = scalar_of_real(c.to, (double)exact).real;
  if (isnan(got) || isnan(wanted)) return isnan(got) && isnan(wanted);
  bool has_any_zero = c.kind == OP_MIN || c.kind == OP_MAX;
  if (got == wanted) return got != 0 || has_any_zero || !signbit(got) == !signbit(wanted);
  if (c.nonpositive && wanted < 2 * FLT_MIN) return got >= 0 && got < 2 * FLT_MIN;
  int exponent = ilogb(fmax(fabs(wanted), c.to == F32 ? FLT_MIN : DBL_MIN));
  return isfinite(wanted) &&
         fabsl(got - exact) <= ldexpl(allowed, exponent - element_info(c.to)->mantissa_bits);
}

static void compare(const Trial *trial, Computation c, const void *output, const char *level) {
  Element from = trial->from;
  for (int k = 0; k < trial->count; k++) {
    Scalar in[2] = {scalar_load(from, trial->inputs[0], k), scalar_load(from, trial->inputs[1], k)};
    Scalar wanted = fold_scalar(c.kind, from, c.to, in), got = scalar_load(c.to, output, k);
    double x = scalar_real(from, in[0]);
    if (c.nonpositive && x > 0) continue;
    if (is_float(c.to)
            ? !is_close(c, got.real, wanted_real(c, in, wanted), allowed_error(c, from, x))
            : got.integer != wanted.integer)
      fail_msg("at level %s, %s from %s to %s of %.17g and %.17g gives %.17g, not %.17g", level,
               op_info(c.kind)->name, element_name(from), element_name(c.to), x,
               scalar_real(from, in[1]), scalar_real(c.to, got), scalar_real(c.to, wanted));
  }
}

static void run_at(Trial *trial, const char *level) {
  cairn_context *context = cairn_context_create();
  cairn_options *options = cairn_options_create(context);
  cairn_options_set(options, "opt-level", level);
  const char *text = model_text(trial);
  cairn_model *model =
      cairn_module_compile(cairn_module_load_memory(options, text, strlen(text), NULL));
  if (!model) fail_msg("%s\n%s", cairn_context_error(context)->text, text);
  cairn_context_destroy(context);

  cairn_value inputs[2] = {0}, outputs[MOST_OUTPUTS] = {0};
  for (int k = 0; k < 2; k++)
    inputs[k].tensor = (cairn_tensor){.dtype = (int32_t)trial->from,
                                      .rank = 1,
                                      .shape = {trial->count},
                                      .data = trial->inputs[k]};
  cairn_runner *runner = cairn_runner_create(model, NULL);
  assert_int_equal(cairn_run(runner, inputs, 2, outputs, trial->computations.count), CAIRN_OK);
  for (int k = 0; k < trial->computations.count; k++) {
    compare(trial, trial->computations.items[k], outputs[k].tensor.data, level);
    cairn_value_release(&outputs[k]);
  }
  cairn_runner_destroy(runner);
  cairn_model_destroy(model);
}

static void begin_trial(Trial *trial, Element from, int count) {
  *trial = (Trial){.from = from, .count = count};
  for (int k = 0; k < 2; k++) trial->inputs[k] = NEW_ARRAY(&trial->arena, int64_t, count);
}

static void finish_trial(Trial *trial) {
  run_at(trial, "0");
  run_at(trial, "1");
  arena_release(&trial->arena);
}

static Scalar edge_value(Element element, int k, Random *random) {
  static const double reals[] = {0,        -0.0,    1,      -1,       0.5,      -0.5,   1.5,
                                 2.5,      -7,      127.5,  256,      448,      464,    65520,
                                 0x1p31,   -0x1p31, 0x1p32, 0x1p63,   -0x1p63,  0x1p64, 0x1p-25,
                                 0x1p-149, FLT_MAX, NAN,    INFINITY, -INFINITY};
  static const int64_t integers[] = {
      0, 1, -1, 2, -2, 3, 7, 8, 15, 16, 31, 32, 63, 64, 257, 0x1010001, 0x1000001, (1LL << 53) + 1};
  if (k == EDGES - 1) return scalar_lowest(element);
  if (k == EDGES - 2) return scalar_highest(element);
  if (is_float(element) && k < COUNT_OF(reals)) return scalar_of_real(element, reals[k]);
  if (is_float(element))
    return scalar_of_bits(element, random_bits(random) >> (64 - element_info(element)->bits));
  return scalar_of_integer(element,
                           k < COUNT_OF(integers) ? integers[k] : (int64_t)random_bits(random));
}

/// Every pair of the edge values.
static void begin_edges(Trial *trial, Element from) {
  Random random = {from};
  Scalar edges[EDGES];
  for (int k = 0; k < EDGES; k++) edges[k] = edge_value(from, k, &random);
  begin_trial(trial, from, EDGES * EDGES);
  for (int k = 0; k < trial->count; k++) {
    scalar_store(from, trial->inputs[0], k, edges[k % EDGES]);
    scalar_store(from, trial->inputs[1], k, edges[k / EDGES]);
  }
}

static bool is_number(Element element) { return !elementwise_wants(OP_CAST, element); }

TEST(every_op_on_every_type) {
  for (Element from = F32; from < INDEX; from++) {
    if (!is_number(from) || is_storage(from)) continue;
    Trial trial;
    begin_edges(&trial, from);
    for (OpKind kind = OP_ADD; kind < OP_CAST; kind++) {
      Computation c = {.kind = kind, .to = kind >= OP_EQ && kind <= OP_LE ? BOOL : from};
      if (!elementwise_wants(kind, from)) PUSH(&trial.arena, trial.computations, c);
    }
    finish_trial(&trial);
  }
}

TEST(every_cast) {
  for (Element from = F32; from < INDEX; from++) {
    if (!is_number(from)) continue;
    Trial trial;
    begin_edges(&trial, from);
    // The edges stay in the first row. The others get random bits.
    Random random = {from};
    for (int k = EDGES; k < trial.count; k++)
      scalar_store(from, trial.inputs[0], k, edge_value(from, EDGES - 3, &random));
    for (Element to = F32; to < INDEX; to++)
      if (is_number(to) && to != from)
        PUSH(&trial.arena, trial.computations, (Computation){.kind = OP_CAST, .to = to});
    finish_trial(&trial);
  }
}

/// A fifth of the points are random bits, and the others lie where the functions bend or end.
static Scalar sweep_value(Element element, int k, Random *random) {
  double unit = ldexp((double)(random_bits(random) >> 11), -52) - 1;
  switch (k % 5) {
  case 0: return scalar_of_bits(element, random_bits(random) >> (64 - element_info(element)->bits));
  case 1: return scalar_of_real(element, unit * (element == F32 ? 110 : 750));
  case 2: return scalar_of_real(element, unit * 6);
  case 3: return scalar_of_real(element, 1 + ldexp(unit, -random_in(random, 0, 30)));
  default: return scalar_of_real(element, k % 2 ? unit : rint(unit * 1e7) * M_PI_2);
  }
}

static void sweep(Element element) {
  Trial trial;
  Random random = {1};
  begin_trial(&trial, element, SWEEP);
  for (int k = 0; k < SWEEP; k++) {
    scalar_store(element, trial.inputs[0], k, sweep_value(element, k, &random));
    scalar_store(element, trial.inputs[1], k, sweep_value(element, k / 5, &random));
  }
  for (OpKind kind = OP_EXP; kind <= OP_ATANH; kind++)
    PUSH(&trial.arena, trial.computations, (Computation){.kind = kind, .to = element});
  PUSH(&trial.arena, trial.computations, (Computation){.kind = OP_POW, .to = element});
  if (element == F32)
    PUSH(&trial.arena, trial.computations, (Computation){OP_EXP, F32, .nonpositive = true});
  finish_trial(&trial);
}

TEST(functions_on_f32) { sweep(F32); }
TEST(functions_on_f64) { sweep(F64); }

/// A cast to an integer may follow, which the least error would throw off.
TEST(powers_that_can_be_exact_are) {
  for (int k = 0; k < 2; k++) {
    Trial trial;
    Element element = k ? F64 : F32;
    begin_trial(&trial, element, 300);
    for (int j = 0; j < trial.count; j++) {
      int root = j / 10;
      scalar_store(element, trial.inputs[0], j, scalar_of_real(element, root * root));
      scalar_store(element, trial.inputs[1], j, scalar_of_real(element, j % (k ? 10 : 5) / 2.0));
    }
    PUSH(&trial.arena, trial.computations, (Computation){OP_POW, element, .is_exact = true});
    finish_trial(&trial);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_op_on_every_type),
      cmocka_unit_test(every_cast),
      cmocka_unit_test(functions_on_f32),
      cmocka_unit_test(functions_on_f64),
      cmocka_unit_test(powers_that_can_be_exact_are),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
