// A model's life in a long-running program. CALLS in the environment lengthens the first test.
#include <fenv.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cairn/compiler.h"
#include "cairn/runtime.h"
#include "unit.h"

enum { THREADS = 8, MOST_ROWS = 300, COLUMNS = 64 };

/// y = x (x' x) / divisor. For n rows of ones, every element is 64 n / divisor.
static const char model_text[] =
    "func @main(%%n: index, %%x: tensor<[n, 64], f32>) {entry, outputs = [\"y\"]} {\n"
    "  %%t = graph.view %%x [$1, $0] : tensor<[64, n], f32>\n"
    "  %%g = graph.matmul %%t, %%x : tensor<[64, 64], f32>\n"
    "  %%p = graph.matmul %%x, %%g : tensor<[n, 64], f32>\n"
    "  %%d = constant {value = %d.0} : tensor<[n, 64], f32>\n"
    "  %%y = div %%p, %%d : tensor<[n, 64], f32>\n"
    "  return %%y\n"
    "}\n";

static void write_artifact(const char *path, int divisor) {
  char text[sizeof model_text + 16];
  (void)snprintf(text, sizeof text, model_text, divisor);
  cairn_context *context = cairn_context_create();
  cairn_module *module =
      cairn_module_load_memory(cairn_options_create(context), text, strlen(text), "model");
  if (!cairn_module_emit_file(module, "shared", path))
    fail_msg("%s", cairn_context_error(context)->text);
  cairn_context_destroy(context);
}

static cairn_model *load(int divisor) {
  write_artifact("service.so", divisor);
  cairn_model *model = cairn_model_load("service.so", NULL);
  assert_non_null(model);
  return model;
}

static float ones[MOST_ROWS * COLUMNS];

static cairn_value input_of(int64_t rows) {
  return (cairn_value){.tensor = {CAIRN_F32, 2, .shape = {rows, COLUMNS}, .data = ones}};
}

/// Whether the call succeeds, and every element is right.
static bool gives(cairn_runner *runner, int64_t rows, float wanted) {
  cairn_value input = input_of(rows), output = {0};
  bool ok = cairn_run(runner, &input, 1, &output, 1) == CAIRN_OK && output.tensor.shape[0] == rows;
  for (int k = 0; ok && k < rows * COLUMNS; k++) ok = ((float *)output.tensor.data)[k] == wanted;
  cairn_value_release(&output);
  return ok;
}

typedef struct Client {
  pthread_t thread;
  cairn_runner *runner;
  Random random;
  long calls, wrong;
} Client;

static void *make_calls(void *data) {
  Client *client = data;
  for (long k = 0; k < client->calls; k++) {
    int rows = random_in(&client->random, 0, MOST_ROWS);
    client->wrong += !gives(client->runner, rows, (float)(rows * COLUMNS));
  }
  return NULL;
}

TEST(many_threads_call_one_model_with_changing_shapes) {
  const char *setting = getenv("CALLS");
  long calls = setting ? strtol(setting, NULL, 10) : 800;
  cairn_model *model = load(1);
  cairn_pool *pool = cairn_pool_create(3);
  Client clients[THREADS];
  for (int k = 0; k < THREADS; k++)
    clients[k] = (Client){.runner = cairn_runner_create(model, pool), {k}, calls / THREADS / 4};
  for (int round = 1; round <= 4; round++) {
    for (int k = 0; k < THREADS; k++)
      assert_int_equal(pthread_create(&clients[k].thread, NULL, make_calls, &clients[k]), 0);
    for (int k = 0; k < THREADS; k++) pthread_join(clients[k].thread, NULL);
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    print_message("after %ld calls: at most %ld KB\n", calls * round / 4, usage.ru_maxrss);
  }
  for (int k = 0; k < THREADS; k++) {
    assert_int_equal(clients[k].wrong, 0);
    cairn_runner_destroy(clients[k].runner);
  }
  cairn_pool_destroy(pool);
  cairn_model_destroy(model);
}

static bool is_mapped(const char *name) {
  FILE *maps = fopen("/proc/self/maps", "r");
  bool found = false;
  for (char line[1024]; maps && fgets(line, sizeof line, maps);) found |= !!strstr(line, name);
  assert_true(maps && fclose(maps) == 0);
  return found;
}

TEST(loading_again_gives_the_new_file_and_unloading_frees_both) {
  cairn_model *old = load(1), *new = load(2);
  cairn_runner *runners[] = {cairn_runner_create(old, NULL), cairn_runner_create(new, NULL)};
  assert_true(gives(runners[0], 1, 64) && gives(runners[1], 1, 32) && is_mapped("service.so"));
  for (int k = 0; k < 2; k++) cairn_runner_destroy(runners[k]);
  cairn_model_destroy(old);
  cairn_model_destroy(new);
  assert_false(is_mapped("service.so"));
}

TEST(the_callers_rounding_mode_neither_matters_nor_changes) {
  cairn_model *model = load(3);
  cairn_runner *runner = cairn_runner_create(model, NULL);
  fesetround(FE_DOWNWARD);
  bool is_right = gives(runner, 1, 0x1.555556p+4F); // 64 / 3, rounded up to the nearest
  volatile float third = 3;
  volatile float own = 64 / third;
  fesetround(FE_TONEAREST);
  assert_true(is_right && own == 0x1.555554p+4F);
  cairn_runner_destroy(runner);
  cairn_model_destroy(model);
}

TEST(a_call_recovers_from_any_failed_allocation_and_from_being_cancelled) {
  cairn_model *model = load(1);
  cairn_runner *runner = cairn_runner_create(model, NULL);
  int refusals = 0;
  for (uint64_t limit = 1; limit < 1 << 20; limit += 4096) {
    cairn_runner_set_memory_limit(runner, limit);
    if (gives(runner, 100, 6400)) continue;
    refusals++;
    assert_non_null(strstr(cairn_runner_error(runner), "limit is"));
  }
  assert_in_range(refusals, 100 * COLUMNS * sizeof(float) / 4096, 200);
  int32_t stop = 1;
  cairn_runner_set_cancel(runner, &stop);
  assert_false(gives(runner, 100, 6400));
  stop = 0;
  assert_true(gives(runner, 100, 6400));
  cairn_runner_destroy(runner);
  cairn_model_destroy(model);
}

TEST(a_model_works_after_fork) {
  cairn_model *model = load(1);
  cairn_pool *pool = cairn_pool_create(3);
  cairn_runner *runner = cairn_runner_create(model, pool);
  assert_true(gives(runner, MOST_ROWS, MOST_ROWS * COLUMNS));
  pid_t child = fork();
  if (!child) _exit(!gives(runner, MOST_ROWS, MOST_ROWS * COLUMNS));
  int status = -1;
  waitpid(child, &status, 0);
  assert_int_equal(status, 0);
  cairn_runner_destroy(runner);
  cairn_pool_destroy(pool);
  cairn_model_destroy(model);
}

int main(void) {
  for (int k = 0; k < MOST_ROWS * COLUMNS; k++) ones[k] = 1;
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(many_threads_call_one_model_with_changing_shapes),
      cmocka_unit_test(loading_again_gives_the_new_file_and_unloading_frees_both),
      cmocka_unit_test(the_callers_rounding_mode_neither_matters_nor_changes),
      cmocka_unit_test(a_call_recovers_from_any_failed_allocation_and_from_being_cancelled),
      cmocka_unit_test(a_model_works_after_fork),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
