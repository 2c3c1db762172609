// What the runtime asks of Windows beyond running a model. upper.dll and lower.dll change the case
// of strings.
#include <assert.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "cairn/runtime.h"

static atomic_int arrived;

/// No task ends until all have begun, so each needs a thread of its own.
static void meet(void *count, int64_t index, int32_t worker) {
  (void)index, (void)worker;
  for (arrived++; arrived < *(int *)count;) continue;
}

static void test_sleeping_workers_wake(void) {
  int count = 3;
  cairn_pool *pool = cairn_pool_create(count);
  for (clock_t end = clock() + CLOCKS_PER_SEC / 4; clock() < end;) continue;
  cairn_pool_run(pool, meet, &count, count);
  cairn_pool_destroy(pool);
  assert(arrived == count && cairn_default_workers() > 0);
}

static void expect(const cairn_model *model, const char *text, const char *wanted) {
  assert(model);
  cairn_runner *runner = cairn_runner_create(model, NULL);
  cairn_value input = {.tensor = {CAIRN_STRING, 1, .shape = {1}, .data = (void *)&text}};
  cairn_value output = {0};
  cairn_status status = cairn_run(runner, &input, 1, &output, 1);
  assert(status == CAIRN_OK && !strcmp(*(char **)output.tensor.data, wanted));
  cairn_value_release(&output);
  cairn_runner_destroy(runner);
}

static void test_a_replaced_file_is_not_taken_for_the_old_one(void) {
  cairn_reason why;
  cairn_model *model = cairn_model_load(".\\upper.dll", &why);
  expect(model, "grün \xff", "GRÜN \xff");
  int failed = rename("upper.dll", "old.dll") || rename("lower.dll", "upper.dll");
  assert(!failed && !cairn_model_load("upper.dll", &why) && strstr(why.text, "still loaded"));
  cairn_model_destroy(model);
  model = cairn_model_load("upper.dll", &why);
  expect(model, "GRÜN", "grün");
  cairn_model_destroy(model);
}

int main(void) {
  test_sleeping_workers_wake();
  test_a_replaced_file_is_not_taken_for_the_old_one();
  return 0;
}
