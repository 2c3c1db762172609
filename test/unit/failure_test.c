// A lack of memory or a fatal error in LLVM ends one compile. It leaves no file, descriptor or (as
// ASan sees) memory behind, and the next compile works.
#include <dirent.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cairn/extend.h"
#include "cairn/runtime.h"
#include "support/guard.h"
#include "unit.h"

// --- Allocations that fail

typedef struct Budget {
  atomic_long used;
  long limit; // this allocation fails, counting from 1. With 0, none does
  bool lasts; // whether those after it fail too
} Budget;

static Budget arenas, heap;

static bool is_spent(Budget *budget) {
  long used = ++budget->used;
  return budget->limit && (budget->lasts ? used >= budget->limit : used == budget->limit);
}

// The linker leads the library's calls here. Real chunks are large, so few calls ever need one.
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
void *__real_arena_allocate(Arena *arena, size_t size);
void *__wrap_arena_allocate(Arena *arena, size_t size);
void *__wrap_arena_allocate(Arena *arena, size_t size) {
  if (!innermost_guard()) abort(); // a public function lacks its ENTER
  if (is_spent(&arenas)) escape(NULL);
  return __real_arena_allocate(arena, size);
}

// The sanitizers have a heap of their own.
#ifndef SANITIZED
void *__libc_malloc(size_t size), *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
#define UNLESS_SPENT(block) (is_spent(&heap) ? errno = ENOMEM, NULL : (block))
CAIRN_API void *malloc(size_t size) { return UNLESS_SPENT(__libc_malloc(size)); }
CAIRN_API void *calloc(size_t nmemb, size_t size) {
  return UNLESS_SPENT(__libc_calloc(nmemb, size));
}
CAIRN_API void *realloc(void *ptr, size_t size) { return UNLESS_SPENT(__libc_realloc(ptr, size)); }
#endif

// --- A compile that touches most of the library

static const char text[] = "func @f(%n: index [0, ?], %x: tensor<[n], f32>) {entry} {\n"
                           "  %y = neg %x : tensor<[n], f32>\n  return %y\n}";

/// Doubles the result, from inside a callback.
static void add_twice(cairn_op *module, void *unused) {
  (void)unused;
  cairn_op *entry = cairn_region_first(cairn_op_region(module, 0));
  cairn_op *end = cairn_region_last(cairn_op_region(entry, 0));
  cairn_ssa *y = cairn_op_operand(end, 0);
  y = cairn_build_arithmetic(cairn_builder_before(end), "add", 2, (cairn_ssa *[]){y, y});
  cairn_ssa_set_name(y, "twice");
  cairn_op_set_operand(end, 0, y);
  cairn_op_text(module);
}

static void count_failure(const cairn_diagnostic *error, void *count) {
  *(int *)count += !!*error->text;
}

typedef enum Job { IN_MEMORY, TO_FILES, FROM_ONNX } Job;

static int count_entries(const char *path, bool removes) {
  DIR *folder = opendir(path);
  int count = 0;
  for (const struct dirent *entry; (entry = readdir(folder));) {
    if (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..")) continue;
    count++;
    if (removes) unlink(entry->d_name);
  }
  closedir(folder);
  return count;
}

static void check_answer(const cairn_model *model) {
  float x[] = {1, 2, 3}, y[3] = {0};
  cairn_value input = {.tensor = {CAIRN_F32, 1, .shape = {3}, .data = x}};
  cairn_value output = {.tensor = {.data = y, .capacity = sizeof y}};
  cairn_runner *runner = cairn_runner_create(model, NULL);
  assert_int_equal(cairn_run(runner, &input, 1, &output, 1), CAIRN_OK);
  assert_true(y[2] == -6);
  cairn_runner_destroy(runner);
}

/// Runs the job with one allocation failing. Returns how many it asked for.
static long attempt(Job job, Budget *budget, long limit) {
  int descriptors = count_entries("/proc/self/fd", false), failures = 0;
  budget->used = 0;
  budget->limit = limit;
  cairn_context *context = cairn_context_create();
  cairn_context_set_handler(context, count_failure, &failures);
  bool has_handler = !cairn_context_error(context);
  cairn_register_pass(context, "twice", "", add_twice, NULL);
  cairn_options *options = cairn_options_create(context);
  cairn_module *module = job == FROM_ONNX
                             ? cairn_module_load_file(options, EXAMPLES "/digits/digits.onnx")
                             : cairn_module_load_memory(options, text, strlen(text), NULL);
  if (job != FROM_ONNX) cairn_module_run_passes(module, "twice");
  cairn_model *model = job == IN_MEMORY ? cairn_module_compile(module) : NULL;
  bool done = job == IN_MEMORY  ? model != NULL
              : job == TO_FILES ? cairn_module_emit_file(module, "shared", "model.so")
                                : cairn_module_emit_file(module, "loop", "model.cairn");
  long used = budget->used;
  budget->limit = 0;

  const cairn_diagnostic *error = cairn_context_error(context);
  if (done == !!error || (error && (!limit || !strstr(error->text, "memory"))))
    fail_msg("job %d, allocation %ld: %s", job, limit, error ? error->text : "no message");
  assert_int_equal(failures, has_handler && !done);
  cairn_context_destroy(context);
  if (model) check_answer(model);
  cairn_model_destroy(model);
  assert_int_equal(count_entries(".", true) > 0, done && job != IN_MEMORY);
  assert_int_equal(count_entries("/proc/self/fd", false), descriptors);
  return used;
}

/// The variable FAILURES asks for more of them.
static void fail_throughout(Job job, Budget *budget, long count) {
  if (getenv("FAILURES")) count = strtol(getenv("FAILURES"), NULL, 10);
  attempt(job, budget, 0); // LLVM sets itself up
  long total = attempt(job, budget, 0);
  assert_true(total > 100);
  for (long k = 0; k < count && k < total; k++) {
    budget->lasts = k % 2;
    attempt(job, budget, total < count ? k + 1 : total - k * total / count);
  }
  attempt(job, budget, 0);
}

TEST(any_allocation_in_an_arena_may_fail) {
  fail_throughout(IN_MEMORY, &arenas, 100);
  fail_throughout(TO_FILES, &arenas, 60);
  fail_throughout(FROM_ONNX, &arenas, 20);
}

TEST(any_allocation_on_the_heap_may_fail) {
#ifdef SANITIZED
  skip();
#endif
  fail_throughout(IN_MEMORY, &heap, 40);
  fail_throughout(TO_FILES, &heap, 20);
}

// --- LLVM's fatal errors

static bool breaks_llvm;

// With a CPU that has no 64-bit mode, LLVM gives up once it comes to the first function.
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
typedef void *CreateMachine(void *, const char *, const char *, const char *, int, int, int);
CreateMachine __real_LLVMCreateTargetMachine, __wrap_LLVMCreateTargetMachine;
void *__wrap_LLVMCreateTargetMachine(void *target, const char *triple, const char *cpu,
                                     const char *features, int level, int relocation, int model) {
  return __real_LLVMCreateTargetMachine(target, triple, breaks_llvm ? "i686" : cpu, features, level,
                                        relocation, model);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

TEST(a_fatal_error_of_llvm_is_a_failure) {
#ifdef SANITIZED
  skip(); // what LLVM was working on is left behind
#endif
  for (int round = 0; round < 2; round++) {
    cairn_context *context = cairn_context_create();
    cairn_options *options = cairn_options_create(context);
    cairn_options_set(options, "target", "x86_64-linux-gnu");
    cairn_module *module = cairn_module_load_memory(options, text, strlen(text), NULL);
    breaks_llvm = true;
    assert_false(cairn_module_emit_file(module, "object", "model.o"));
    breaks_llvm = false;
    assert_int_equal(cairn_context_error(context)->fault, CAIRN_FAULT_BUG);
    assert_non_null(strstr(cairn_context_error(context)->text, "64-bit code requested"));
    cairn_context_destroy(context);
    attempt(IN_MEMORY, &heap, 0);
  }
}

int main(void) {
  char folder[] = "failures.XXXXXX";
  if (!mkdtemp(folder) || chdir(folder) || setenv("TMPDIR", ".", true)) return 1;
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(any_allocation_in_an_arena_may_fail),
      cmocka_unit_test(any_allocation_on_the_heap_may_fail),
      cmocka_unit_test(a_fatal_error_of_llvm_is_a_failure),
  };
  return cmocka_run_group_tests(tests, NULL, NULL) || chdir("..") || rmdir(folder);
}
