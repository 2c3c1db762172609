// Calls a model that is linked in, on any machine: from the tensors in feed.bin to those in
// results.bin. A tensor is its dtype, rank, size in bytes and shape, as int64, and then its data.
//
// On Linux every block has a page that faults on each side. The model runs twice, with its inputs,
// outputs and arena first against the one and then against the other.
//
// With LOADED defined as a path, the runtime loads the model from there and runs it on threads.
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include "cairn/abi.h"

enum { MOST_VALUES = 256, PAGE = 65536 };

cairn_run_function model_run;
cairn_arena_size_function model_arena_size;

static cairn_value inputs[MOST_VALUES], outputs[MOST_VALUES];
static int64_t counts[2]; // of each

static void require(bool ok, const char *what) {
  if (ok) return;
  printf("cannot %s\n", what);
  exit(2);
}

#ifdef __linux__
#include <sys/mman.h>

static char *place(uint64_t size, bool at_end) {
  size_t room = (size + PAGE - 1) / PAGE * PAGE;
  char *pages = mmap(NULL, room + 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(pages != MAP_FAILED && (!room || !mprotect(pages + PAGE, room, PROT_READ | PROT_WRITE)),
          "map");
  return pages + PAGE + (at_end ? room - size : 0);
}
#else
static char *place(uint64_t size, bool at_end) {
  (void)at_end;
  char *block = malloc((size_t)size + CAIRN_ALIGNMENT);
  require(block, "allocate");
  return block + -(uintptr_t)block % CAIRN_ALIGNMENT;
}
#endif

static void read_inputs(bool at_end) {
  FILE *file = fopen("feed.bin", "rb");
  require(file && fread(counts, sizeof counts, 1, file), "read the feed");
  for (int k = 0; k < counts[0]; k++) {
    int64_t head[3];
    cairn_tensor *tensor = &inputs[k].tensor;
    require(fread(head, sizeof head, 1, file), "read a tensor");
    *tensor = (cairn_tensor){(int32_t)head[0], (int32_t)head[1], .data = place(head[2], at_end)};
    require((!head[1] || fread(tensor->shape, 8 * head[1], 1, file)) &&
                (!head[2] || fread(tensor->data, head[2], 1, file)),
            "read a tensor's data");
  }
  require(!fclose(file), "close the feed");
}

#ifdef LOADED
#include "cairn/runtime.h"

static void call(bool at_end) {
  read_inputs(at_end);
  cairn_reason why;
  cairn_model *model = cairn_model_load(LOADED, &why);
  if (!model) exit(puts(why.text) >= 0);
  cairn_pool *pool = cairn_pool_create(3);
  require(pool, "start threads");
  cairn_runner *runner = cairn_runner_create(model, pool);
  if (cairn_run(runner, inputs, counts[0], outputs, counts[1]))
    exit(puts(cairn_runner_error(runner)) >= 0);
  cairn_runner_destroy(runner);
  cairn_pool_destroy(pool);
  cairn_model_destroy(model);
}
#else
static void *allocate(void *at_end, uint64_t size) {
  return place((size + CAIRN_ALIGNMENT - 1) / CAIRN_ALIGNMENT * CAIRN_ALIGNMENT, *(bool *)at_end);
}

static void call(bool at_end) {
  read_inputs(at_end);
  cairn_run_context context = {sizeof context, .allocator = {allocate, NULL, &at_end}};
  int status = model_arena_size(&context, inputs, counts[0], &context.arena_size);
  context.arena = allocate(&at_end, context.arena_size);
  if (!status) status = model_run(&context, inputs, counts[0], outputs, counts[1]);
  if (!status) return;
  printf("status %d\n", status);
  exit(1);
}
#endif

int main(void) {
  call(false);
#ifdef __linux__
  for (int k = 0; k < counts[1]; k++) {
    outputs[k].tensor.data = place(outputs[k].tensor.capacity, true);
    outputs[k].tensor.allocated = 0;
  }
  call(true);
#endif
  FILE *file = fopen("results.bin", "wb");
  require(file, "write the results");
  for (int k = 0; k < counts[1]; k++) {
    const cairn_tensor *tensor = &outputs[k].tensor;
    fwrite((int64_t[]){tensor->dtype, tensor->rank, (int64_t)tensor->capacity}, 8, 3, file);
    fwrite(tensor->shape, 8, tensor->rank, file);
    fwrite(tensor->data, 1, tensor->capacity, file);
  }
  return fclose(file);
}
