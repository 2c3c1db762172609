// One caller's state: fills in the context, keeps the arena, and words the errors.

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/block.h"
#include "runtime/marshal.h"
#include "runtime/model.h"
#include "runtime/reason.h"
#include "runtime/system.h"

struct cairn_runner {
  const cairn_model *model;
  cairn_run_context context;
  bool borrows_arena, needs_parts;
  uint64_t memory_limit;
  uint64_t allocated; // in this call: the runner's own arena, and blocks from the allocator
  StringPool *strings;
  cairn_reason reason;
  int64_t last_trace; // in nanoseconds
  cairn_kernel_profile profile[];
};

static size_t profile_size(const cairn_model *model) {
  return (size_t)model->description->kernel_count * sizeof(cairn_kernel_profile);
}

static void *allocate(void *user, uint64_t size) {
  cairn_runner *runner = user;
  bool is_allowed =
      size <= runner->memory_limit && runner->allocated <= runner->memory_limit - size;
  void *block = is_allowed ? cairn_block_allocate(NULL, size) : NULL;
  if (block) runner->allocated += size;
  return block;
}

static void release(void *user, void *block, uint64_t size) {
  cairn_runner *runner = user;
  runner->allocated -= size < runner->allocated ? size : runner->allocated;
  cairn_block_release(NULL, block, size);
}

cairn_runner *cairn_runner_create(const cairn_model *model, cairn_pool *pool) {
  cairn_runner *runner = calloc(1, sizeof *runner + profile_size(model));
  if (!runner) return NULL;
  runner->model = model;
  runner->needs_parts = cairn_needs_marshalling(model->description);
  runner->memory_limit = UINT64_MAX;
  runner->context = (cairn_run_context){
      .size = sizeof runner->context,
      .workers = pool ? cairn_pool_workers(pool) : 1,
      .allocator = {allocate, release, runner},
      .parallel_for = pool ? cairn_pool_run : NULL,
      .pool = pool,

      .weights_size = model->weights_size,
      .weights = model->weights,
  };
  return runner;
}

void cairn_runner_destroy(cairn_runner *runner) {
  if (!runner) return;
  cairn_runner_set_arena(runner, NULL, 0);
  cairn_strings_destroy(runner->strings);
  free(runner);
}

void cairn_runner_set_arena(cairn_runner *runner, void *arena, uint64_t size) {
  cairn_run_context *context = &runner->context;
  if (!runner->borrows_arena) cairn_block_release(NULL, context->arena, context->arena_size);
  runner->borrows_arena = arena != NULL;
  uint64_t skipped = -(uintptr_t)arena % CAIRN_ALIGNMENT;
  bool usable = arena && size > skipped;
  context->arena = usable ? (char *)arena + skipped : NULL;
  context->arena_size = usable ? size - skipped : 0;
}

void cairn_runner_set_memory_limit(cairn_runner *runner, uint64_t bytes) {
  runner->memory_limit = bytes ? bytes : UINT64_MAX;
  if (!runner->borrows_arena) cairn_runner_set_arena(runner, NULL, 0);
}

void cairn_runner_set_cancel(cairn_runner *runner, const int32_t *flag) {
  runner->context.cancel = flag;
}

void cairn_runner_set_seed(cairn_runner *runner, uint64_t seed) { runner->context.seed = seed; }

const char *cairn_runner_error(const cairn_runner *runner) { return runner->reason.text; }

static cairn_status finish(cairn_runner *runner, int32_t status) {
  runner->reason.text[0] = 0;
  if (status != CAIRN_OK)
    cairn_error_text(runner->model->description, &runner->context.error, &runner->reason);
  if (status == CAIRN_OUT_OF_MEMORY && runner->memory_limit != UINT64_MAX)
    cairn_append(&runner->reason, "\n  the runner's limit is %" PRIu64 " bytes",
                 runner->memory_limit);
  return (cairn_status)status;
}

static cairn_status ask_arena_size(cairn_runner *runner, const cairn_value *inputs,
                                   int32_t input_count, uint64_t *bytes) {
  return finish(runner, runner->model->arena_size(&runner->context, inputs, input_count, bytes));
}

static cairn_status fit_arena(cairn_runner *runner, const cairn_value *inputs,
                              int32_t input_count) {
  cairn_run_context *context = &runner->context;
  uint64_t bytes;
  cairn_status status = ask_arena_size(runner, inputs, input_count, &bytes);
  if (status != CAIRN_OK) return status;
  // Under a limit, an arena that is larger than this call needs could starve its outputs.
  bool is_limited = runner->memory_limit != UINT64_MAX;
  if (bytes <= context->arena_size && (!is_limited || bytes == context->arena_size)) {
    runner->allocated += context->arena_size;
    return CAIRN_OK;
  }

  // Sizes that creep up, as a decoder's do, must not cost a new arena at every step.
  uint64_t generous = is_limited ? 0 : context->arena_size + context->arena_size / 8;
  cairn_runner_set_arena(runner, NULL, 0);
  context->arena_size = bytes > generous ? bytes : generous;
  context->arena = bytes ? allocate(runner, context->arena_size) : NULL;
  if (context->arena || !bytes) return CAIRN_OK;
  context->arena_size = 0;
  context->error = (cairn_error){CAIRN_OUT_OF_MEMORY, -1, {(int64_t)bytes}};
  return finish(runner, CAIRN_OUT_OF_MEMORY);
}

static cairn_status run_code(cairn_runner *runner, const cairn_value *inputs, int32_t input_count,
                             cairn_value *outputs, int32_t output_count) {
  runner->allocated = 0;
  for (int k = 0; k < output_count; k++)
    if (outputs[k].tensor.allocated) runner->allocated += outputs[k].tensor.capacity;
  cairn_status status = runner->borrows_arena ? CAIRN_OK : fit_arena(runner, inputs, input_count);
  if (status != CAIRN_OK) return status;
  if (runner->context.trace) runner->last_trace = cairn_nanoseconds();
  return finish(runner,
                runner->model->run(&runner->context, inputs, input_count, outputs, output_count));
}

cairn_status cairn_arena_size(cairn_runner *runner, const cairn_value *inputs, int32_t input_count,
                              uint64_t *bytes) {
  if (!runner->needs_parts) return ask_arena_size(runner, inputs, input_count, bytes);
  Marshaller m = {.description = runner->model->description,
                  .why = &runner->reason,
                  .strings = &runner->strings};
  cairn_status status = cairn_marshal_open(&m, inputs, input_count, NULL, 0);
  if (status == CAIRN_OK) status = ask_arena_size(runner, m.inputs, m.input_count, bytes);
  cairn_marshal_close(&m);
  return status;
}

cairn_status cairn_run(cairn_runner *runner, const cairn_value *inputs, int32_t input_count,
                       cairn_value *outputs, int32_t output_count) {
  if (!runner->needs_parts) return run_code(runner, inputs, input_count, outputs, output_count);
  Marshaller m = {.description = runner->model->description,
                  .why = &runner->reason,
                  .strings = &runner->strings};
  runner->context.helpers = &m.helpers;
  cairn_status status = cairn_marshal_open(&m, inputs, input_count, outputs, output_count);
  if (status == CAIRN_OK)
    status = run_code(runner, m.inputs, m.input_count, m.outputs, m.output_count);
  if (status == CAIRN_OK) status = cairn_marshal_deliver(&m, outputs);
  runner->context.helpers = NULL;
  cairn_marshal_close(&m);
  return status;
}

/// A kernel is charged all the time since the one before it ended.
static void record_kernel(void *user, int32_t kernel, int64_t flops, int64_t bytes) {
  cairn_runner *runner = user;
  int64_t then = runner->last_trace;
  runner->last_trace = cairn_nanoseconds();
  cairn_kernel_profile *total = &runner->profile[kernel];
  total->calls++;
  total->seconds += (double)(runner->last_trace - then) * 1e-9;
  total->flops += (double)flops;
  total->bytes += (double)bytes;
}

void cairn_runner_set_profiling(cairn_runner *runner, bool on) {
  if (on) memset(runner->profile, 0, profile_size(runner->model));
  cairn_runner_set_trace(runner, on ? record_kernel : NULL, runner);
}

void cairn_runner_set_trace(cairn_runner *runner, cairn_trace *trace, void *user) {
  runner->context.trace = trace;
  runner->context.trace_user = user;
}

const cairn_kernel_profile *cairn_runner_profile(const cairn_runner *runner) {
  return runner->profile;
}
