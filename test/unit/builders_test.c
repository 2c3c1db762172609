// The typed builders of convolutions, views and concatenations, by the numbers that they give.
#include <stdio.h>
#include <string.h>

#include "cairn/ir.h"
#include "cairn/runtime.h"
#include "unit.h"

typedef struct Draft {
  cairn_context *context;
  cairn_module *module;
  cairn_builder *b;
  const cairn_dim *n;
  cairn_ssa *x;
} Draft;

/// An entry that takes n floats, and has yet to return.
static Draft begin(void) {
  static const char text[] =
      "func @f(%n: index [0, ?], %x: tensor<[n], f32>) {entry} { return %x }";
  Draft d = {.context = cairn_context_create()};
  d.module = cairn_module_load_memory(cairn_options_create(d.context), text, strlen(text), NULL);
  cairn_region *body = cairn_op_region(cairn_module_entry(d.module), 0);
  cairn_op_erase(cairn_region_last(body));
  d.b = cairn_builder_at_end(body);
  d.n = cairn_ssa_dim(cairn_region_arg(body, 0));
  d.x = cairn_region_arg(body, 1);
  return d;
}

#define NUMBER(value) cairn_dim_constant(d.context, value)
#define AXIS(k) cairn_dim_axis(d.context, k)
#define DIMS(...) ((const cairn_dim *[]){__VA_ARGS__})

/// Returns y for x = 1, 2, ..., n. The elements, or else the message, must contain `wanted`.
static void expect(Draft d, cairn_ssa *y, int n, const char *wanted) {
  cairn_build(d.b, "return", 1, &y, 0, NULL);
  cairn_model *model = cairn_module_compile(d.module);
  cairn_runner *runner = model ? cairn_runner_create(model, NULL) : NULL;
  float x[] = {1, 2, 3, 4, 5, 6, 7, 8};
  cairn_value input = {.tensor = {CAIRN_F32, 1, .shape = {n}, .data = x}}, output = {0};
  char elements[256] = "[";
  const char *got = elements;
  if (!model) {
    got = cairn_context_error(d.context)->text;
  } else if (cairn_run(runner, &input, 1, &output, 1)) {
    got = cairn_runner_error(runner);
  } else {
    int64_t count = 1;
    for (int k = 0; k < output.tensor.rank; k++) count *= output.tensor.shape[k];
    char *end = elements + 1;
    for (int k = 0; k < count; k++)
      end += snprintf(end, 8, "%s%g", k ? " " : "", ((float *)output.tensor.data)[k]);
    *end = ']';
  }
  if (!strstr(got, wanted)) fail_msg("wanted '%s', but got '%s'", wanted, got);
  cairn_value_release(&output);
  cairn_runner_destroy(runner);
  cairn_model_destroy(model);
  cairn_context_destroy(d.context);
}

static void expect_odd_three(int n, const double *fill, const char *wanted) {
  Draft d = begin();
  const cairn_dim *odd = cairn_dim_apply("+", cairn_dim_apply("*", AXIS(0), NUMBER(2)), NUMBER(1));
  expect(d, cairn_build_view(d.b, d.x, 1, DIMS(NUMBER(3)), &odd, fill), n, wanted);
}

TEST(a_view_fills_or_checks_what_lies_outside) {
  expect_odd_three(6, NULL, "[2 4 6]");
  expect_odd_three(5, &(double){-1}, "[2 4 -1]");
  expect_odd_three(5, NULL, "positions 1 to 5 of an axis of size 5");
  Draft d = begin();
  const cairn_dim *before = cairn_dim_apply("-", AXIS(0), NUMBER(1));
  expect(d, cairn_build_view(d.b, d.x, 1, &d.n, &before, NULL), 3, "positions -1 to 1");
  d = begin();
  expect(d, cairn_build_view(d.b, d.x, 1, &d.n, DIMS(NUMBER(0)), NULL), 0, "[]");
  d = begin();
  expect(d, cairn_build_view(d.b, d.x, 1, &d.n, DIMS(AXIS(1)), NULL), 3, "cairn_build_view was");
}

TEST(a_concatenation_adds_sizes_up) {
  Draft d = begin();
  const cairn_dim *back = cairn_dim_apply("-", cairn_dim_apply("-", d.n, NUMBER(1)), AXIS(0));
  cairn_ssa *both[] = {d.x, cairn_build_view(d.b, d.x, 1, &d.n, &back, NULL)};
  cairn_ssa *y = cairn_build_concat(d.b, 2, both, 0);
  assert_string_equal(cairn_type_text(cairn_ssa_type(y)), "tensor<[2 * n], f32>");
  expect(d, y, 3, "[1 2 3 3 2 1]");
  d = begin();
  expect(d, cairn_build_concat(d.b, 1, &d.x, 1), 3, "cairn_build_concat was");
  d = begin();
  cairn_ssa *mixed[] = {d.x, cairn_build_cast(d.b, d.x, CAIRN_I32)};
  expect(d, cairn_build_concat(d.b, 2, mixed, 0), 3, "cannot be concatenated");
}

/// A window of two taps, with two filters: (1, 10) and (2, 0).
static cairn_ssa *taps(Draft d) {
  const cairn_type *type =
      cairn_tensor_type(d.context, CAIRN_F32, 3, DIMS(NUMBER(2), NUMBER(1), NUMBER(2)));
  return cairn_build_data(d.b, type, (float[]){1, 2, 10, 0});
}

static cairn_ssa *row(Draft d, int channels) {
  const cairn_dim *width = cairn_dim_apply("floordiv", d.n, NUMBER(channels));
  return cairn_build_reshape(d.b, d.x, 3, DIMS(NUMBER(1), width, NUMBER(channels)));
}

static void expect_conv(int channels, int64_t step, int64_t groups, int n, const char *wanted) {
  Draft d = begin();
  cairn_ssa *x = row(d, channels), *w = taps(d);
  cairn_ssa *y =
      step == 1 ? cairn_build_conv(d.b, x, w, NULL, NULL, NULL, groups)
                : cairn_build_conv(d.b, x, w, &step, &step, DIMS(NUMBER(1), NUMBER(2)), groups);
  expect(d, y, n, wanted);
}

TEST(a_convolution_works_out_its_size) {
  expect_conv(1, 1, 1, 3, "[21 2 32 4]");
  expect_conv(1, 2, 1, 4, "[20 0 42 4 4 8]"); // over 0 1 2 3 4 0 0
  expect_conv(2, 1, 2, 6, "[31 4 53 8]");
  expect_conv(1, 1, 1, 1, "a window of 2 does not fit in a padded size of 1");
  expect_conv(2, 1, 1, 6, "the input has 2 channels, but the weights are for 1");
  expect_conv(1, 0, 1, 3, "cairn_build_conv was");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_view_fills_or_checks_what_lies_outside),
      cmocka_unit_test(a_concatenation_adds_sizes_up),
      cmocka_unit_test(a_convolution_works_out_its_size),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
