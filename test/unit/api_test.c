// The public API alone: loops built by hand, mistakes, and a context on each of several threads.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cairn/extend.h"
#include "cairn/runtime.h"
#include "unit.h"

typedef struct Draft {
  cairn_context *context;
  cairn_module *module;
  cairn_builder *b;
  const cairn_dim *n;
  cairn_ssa *x;
} Draft;

/// An entry that takes a buffer of n floats.
static Draft begin_draft(void) {
  Draft d = {.context = cairn_context_create()};
  d.module = cairn_module_create(cairn_options_create(d.context));
  cairn_builder *top = cairn_builder_at_end(cairn_op_region(cairn_module_op(d.module), 0));
  cairn_op *entry = cairn_build(top, "func", 0, NULL, 0, NULL);
  cairn_op_set_symbol(entry, "main");
  cairn_op_set_attr(entry, "entry", (cairn_attr){.kind = CAIRN_ATTR_FLAG});
  cairn_region *body = cairn_op_region(entry, 0);
  d.n = cairn_region_add_symbol(body, "n");
  d.x = cairn_region_add_arg(body, cairn_buffer_type(d.context, CAIRN_F32, 1, &d.n), "x");
  d.b = cairn_builder_at_end(body);
  return d;
}

/// y[i] = x[i] * x[i]
static cairn_model *compile_squares(void) {
  Draft d = begin_draft();
  cairn_op *output = cairn_build(d.b, "buffer.output", 0, NULL, 1, &d.n);
  cairn_op_set_attr(output, "position",
                    (cairn_attr){CAIRN_ATTR_INTEGER, .integers = &(int64_t){0}});
  cairn_ssa *y = cairn_op_add_result(output, cairn_ssa_type(d.x));
  const cairn_dim *range[] = {cairn_dim_constant(d.context, 0), d.n};
  cairn_op *loop = cairn_build(d.b, "loop.for", 0, NULL, 2, range);
  cairn_op_set_attr(loop, "kind",
                    (cairn_attr){CAIRN_ATTR_TEXT, .texts = &(const char *){"independent"}});
  const cairn_dim *i = cairn_region_add_symbol(cairn_op_region(loop, 0), "i");
  cairn_builder *inside = cairn_builder_at_end(cairn_op_region(loop, 0));
  cairn_ssa *value = cairn_op_add_result(cairn_build(inside, "loop.load", 1, &d.x, 1, &i),
                                         cairn_scalar_type(d.context, CAIRN_F32));
  cairn_ssa *square = cairn_build_arithmetic(inside, "mul", 2, (cairn_ssa *[]){value, value});
  cairn_build(inside, "loop.store", 2, (cairn_ssa *[]){square, y}, 1, &i);
  cairn_build(inside, "yield", 0, NULL, 0, NULL);
  cairn_build(d.b, "return", 1, &y, 0, NULL);
  cairn_model *model = cairn_module_compile(d.module);
  if (!model) print_error("%s\n", cairn_context_error(d.context)->text);
  cairn_context_destroy(d.context);
  return model;
}

static void *square_ten(void *last) {
  float x[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9}, y[10] = {0};
  cairn_value input = {.tensor = {CAIRN_F32, 1, .shape = {10}, .data = x}};
  cairn_value output = {.tensor = {.data = y, .capacity = sizeof y}};
  cairn_model *model = compile_squares();
  cairn_runner *runner = model ? cairn_runner_create(model, NULL) : NULL;
  if (runner) cairn_run(runner, &input, 1, &output, 1);
  cairn_runner_destroy(runner);
  cairn_model_destroy(model);
  *(float *)last = y[9];
  return NULL;
}

TEST(threads_compile_loops_in_contexts_of_their_own) {
  pthread_t threads[4];
  float answers[4];
  for (int k = 0; k < 4; k++) pthread_create(&threads[k], NULL, square_ten, &answers[k]);
  for (int k = 0; k < 4; k++) pthread_join(threads[k], NULL);
  for (int k = 0; k < 4; k++) assert_true(answers[k] == 81);
}

TEST(text_is_read_and_rewritten) {
  const char text[] = "func @f(%n: index, %x: tensor<[n, 2], f32>) {entry} {\n"
                      "  %y = neg %x {note = 1} : tensor<[n, 2], f32>\n  return %y\n}";
  cairn_context *context = cairn_context_create();
  cairn_module *module =
      cairn_module_load_memory(cairn_options_create(context), text, strlen(text), NULL);
  cairn_region *body = cairn_op_region(cairn_module_entry(module), 0);
  cairn_op *neg = cairn_region_first(body), *end = cairn_op_next(neg);
  cairn_ssa *y = cairn_op_result(neg, 0);
  assert_string_equal(cairn_op_symbol(cairn_op_parent(neg)), "f");
  assert_string_equal(cairn_op_attr_name(neg, 0), "note");
  assert_string_equal(cairn_ssa_name(y), "y");
  assert_string_equal(cairn_type_text(cairn_ssa_type(y)), "tensor<[n, 2], f32>");
  int64_t width = 0;
  assert_true(cairn_dim_is_constant(cairn_type_size(cairn_ssa_type(y), 1), &width) && width == 2);

  const cairn_dim *count = cairn_dim_apply("*", cairn_ssa_dim(cairn_region_arg(body, 0)),
                                           cairn_dim_constant(context, width));
  assert_string_equal(cairn_dim_text(count), "2 * n");
  cairn_builder *b = cairn_builder_before(end);
  cairn_ssa *flat = cairn_build_cast(b, cairn_build_reshape(b, y, 1, &count), CAIRN_I32);
  cairn_ssa_set_name(flat, "flat");
  const cairn_dim *axis = cairn_dim_axis(context, 0);
  cairn_op_set_operand(
      end, 0,
      cairn_op_add_result(cairn_build(b, "graph.view", 1, &flat, 1, &axis), cairn_ssa_type(flat)));
  assert_true(cairn_module_verify(module));
  assert_non_null(strstr(cairn_op_text(cairn_module_op(module)),
                         "graph.view %flat [$0] : tensor<[2 * n], i32>"));
  cairn_op_erase(neg);
  assert_non_null(strstr(cairn_context_error(context)->text, "while it has users"));
  cairn_context_destroy(context);
}

static void count_error(const cairn_diagnostic *error, void *count) {
  *(int *)count += !!*error->text;
}

static void make_mistake(Draft d, int which) {
  switch (which) {
  case 0: cairn_build(d.b, "frobnicate", 0, NULL, 0, NULL); break;
  case 1: cairn_build(d.b, "add", 2, (cairn_ssa *[]){d.x, NULL}, 0, NULL); break;
  case 2: cairn_build_matmul(d.b, d.x, d.x); break;
  case 3: cairn_tensor_type(d.context, 99, 0, NULL); break;
  case 4: cairn_build_arithmetic(d.b, "loop.for", 1, &d.x); break;
  case 5: cairn_register_pass(d.context, "cse", "", (void (*)(cairn_op *, void *))1, NULL); break;
  default: cairn_build(d.b, "add", 1, &d.x, 0, NULL); break;
  }
}

TEST(a_mistake_is_one_message) {
  const char *said[] = {"no op named",         "cairn_build was",        "cairn_build_matmul",
                        "cairn_tensor_type",   "cairn_build_arithmetic", "'cse' already",
                        "add takes 2 operands"};
  for (int k = 0; k < 7; k++) {
    Draft d = begin_draft();
    int errors = 0;
    cairn_context_set_handler(d.context, count_error, &errors);
    make_mistake(d, k);
    assert_null(cairn_module_compile(d.module));
    assert_non_null(strstr(cairn_context_error(d.context)->text, said[k]));
    assert_int_equal(errors, 1);
    cairn_context_destroy(d.context);
  }
}

static void note_caller(void *address, int32_t kernel, int64_t flops, int64_t bytes) {
  (void)kernel, (void)flops, (void)bytes;
  *(uintptr_t *)address = (uintptr_t)__builtin_return_address(0);
}

TEST(the_perf_map_covers_the_code_that_runs) {
  const char text[] = "func @f(%x: tensor<[2], f32>) {entry} {\n"
                      "  %y = neg %x : tensor<[2], f32>\n  return %y\n}";
  cairn_context *context = cairn_context_create();
  cairn_options *options = cairn_options_create(context);
  cairn_options_set(options, "perf-map", NULL);
  cairn_model *model =
      cairn_module_compile(cairn_module_load_memory(options, text, strlen(text), NULL));
  cairn_runner *runner = cairn_runner_create(model, NULL);
  uintptr_t caller = 0;
  cairn_runner_set_trace(runner, note_caller, &caller);
  cairn_value input = {.tensor = {CAIRN_F32, 1, .shape = {2}, .data = (float[2]){0}}}, output = {0};
  assert_int_equal(cairn_run(runner, &input, 1, &output, 1), CAIRN_OK);

  char path[64], line[256], *name;
  (void)snprintf(path, sizeof path, "/tmp/perf-%d.map", (int)getpid());
  FILE *map = fopen(path, "r");
  if (!map || unlink(path)) abort();
  int covering = 0, kernels = 0;
  while (fgets(line, sizeof line, map)) {
    uintptr_t start = strtoull(line, &name, 16), size = strtoull(name, &name, 16);
    covering += caller - start < size && (!strcmp(name, " model.f\n") || strstr(name, "trace"));
    kernels += !!strstr(name, "neg");
  }
  assert_true(covering == 1 && kernels > 0);
  (void)fclose(map);
  cairn_value_release(&output);
  cairn_runner_destroy(runner);
  cairn_model_destroy(model);
  cairn_context_destroy(context);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(threads_compile_loops_in_contexts_of_their_own),
      cmocka_unit_test(text_is_read_and_rewritten),
      cmocka_unit_test(a_mistake_is_one_message),
      cmocka_unit_test(the_perf_map_covers_the_code_that_runs),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
