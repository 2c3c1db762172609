// What a model in C needs around its own code, as llvm/prelude.ll has it for native code. The file
// gets each paragraph after this one, but for the routines that nothing calls.

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
#error "The model's weights are little-endian."
#endif

// C99 has no atomics. Without the compiler's own, all tasks run on the calling thread.
#if defined(__GCC_ATOMIC_INT_LOCK_FREE) && __GCC_ATOMIC_INT_LOCK_FREE == 2
#define HAS_THREADS true
#define READ_FLAG(flag) __atomic_load_n(flag, __ATOMIC_RELAXED)
#define SET_IF_ZERO(flag, value) __sync_bool_compare_and_swap(flag, 0, value)
#else
#define HAS_THREADS false
#define READ_FLAG(flag) (*(const volatile int32_t *)(flag))
#define SET_IF_ZERO(flag, value) (!*(flag) && (*(flag) = (value)))
#endif

// Owns a block from the allocator.
struct slot {
  void *block;
  uint64_t size;
};

static bool is_sound(cairn_run_context *context) {
  return READ_FLAG(&context->error.status) == CAIRN_OK;
}

// Tasks may fail at the same time. The one that sets the status writes the rest.
static bool fail(cairn_run_context *context, int32_t status, int32_t site, const int64_t *values,
                 size_t count) {
  if (!SET_IF_ZERO(&context->error.status, status)) return false;
  context->error.site = site;
  memcpy(context->error.values, values, count * sizeof *values);
  return false;
}

// A negative size is one that overflowed.
static bool lack(cairn_run_context *context, int32_t status, int32_t site, int64_t needed,
                 uint64_t given) {
  const int64_t values[] = {needed, (int64_t)given};
  return fail(context, needed < 0 ? CAIRN_SIZE_OVERFLOW : status, site, values, 2);
}

static bool goes_on(cairn_run_context *context) {
  return !context->cancel || !READ_FLAG(context->cancel) ||
         lack(context, CAIRN_CANCELLED, -1, 0, 0);
}

static void trace(cairn_run_context *context, int32_t kernel, int64_t flops, int64_t bytes) {
  if (context->trace) context->trace(context->trace_user, kernel, flops, bytes);
}

static int64_t help(cairn_run_context *context, int32_t which, int64_t a, int64_t b, int64_t c) {
  return context->helpers ? context->helpers->call(context->helpers->user, which, a, b, c) : -1;
}

static void launch(cairn_run_context *context, cairn_task *task, void *closure, int64_t count) {
  if (HAS_THREADS && context->parallel_for && context->workers > 1 && count > 1)
    context->parallel_for(context->pool, task, closure, count);
  else
    for (int64_t index = 0; index < count; index++) task(closure, index, 0);
}

// A weights file starts with eight letters and its stamp.
static bool check_weights(cairn_run_context *context, uint64_t size, uint64_t stamp) {
  return (context->weights && context->weights_size == size &&
          memcmp((const char *)context->weights + 8, &stamp, sizeof stamp) == 0) ||
         lack(context, CAIRN_BAD_WEIGHTS, -1, (int64_t)size, context->weights_size);
}

static bool fits(int64_t needed, uint64_t given) { return needed >= 0 && (uint64_t)needed <= given; }

static bool claim_arena(cairn_run_context *context, int32_t site, int64_t bytes) {
  return fits(bytes, context->arena_size) ||
         lack(context, CAIRN_ARENA_TOO_SMALL, site, bytes, context->arena_size);
}

static void report_size(cairn_run_context *context, int64_t bytes, uint64_t *answer) {
  if (fits(bytes, SIZE_MAX))
    *answer = (uint64_t)bytes;
  else
    lack(context, CAIRN_SIZE_OVERFLOW, -1, bytes, 0);
}

static void *allocate(cairn_run_context *context, int64_t bytes) {
  if (!context->allocator.allocate || !fits(bytes, SIZE_MAX)) return NULL;
  return context->allocator.allocate(context->allocator.user, (uint64_t)bytes);
}

static void release(cairn_run_context *context, void *block, uint64_t size) {
  if (block && context->allocator.release)
    context->allocator.release(context->allocator.user, block, size);
}

static void empty_slot(cairn_run_context *context, struct slot *slot) {
  release(context, slot->block, slot->size);
  slot->block = NULL;
  slot->size = 0;
}

static bool resize_slot(cairn_run_context *context, int32_t site, struct slot *slot,
                        int64_t bytes) {
  if (fits(bytes, slot->size)) return true;
  int64_t size = fits(bytes, 2 * slot->size) ? (int64_t)(2 * slot->size) : bytes;
  void *block = allocate(context, size);
  if (!block) return lack(context, CAIRN_OUT_OF_MEMORY, site, size, 0);
  if (slot->size) memcpy(block, slot->block, (size_t)slot->size);
  release(context, slot->block, slot->size);
  slot->block = block;
  slot->size = (uint64_t)size;
  return true;
}

// Keeps the output's memory if it is large enough. Otherwise only the allocator's is replaced.
static bool claim_output(cairn_run_context *context, int32_t site, cairn_value *value,
                         int32_t dtype, int32_t rank, int64_t bytes) {
  cairn_tensor *tensor = &value->tensor;
  value->kind = CAIRN_TENSOR;
  tensor->dtype = dtype;
  tensor->rank = rank;
  if (tensor->data && fits(bytes, tensor->capacity)) return true;
  if (tensor->data && !tensor->allocated)
    return lack(context, CAIRN_OUTPUT_TOO_SMALL, site, bytes, tensor->capacity);
  release(context, tensor->data, tensor->capacity);
  int64_t size = bytes ? bytes : 1;
  tensor->data = allocate(context, size);
  tensor->capacity = (uint64_t)size;
  tensor->strided = 0;
  tensor->allocated = tensor->data != NULL;
  return tensor->data || lack(context, CAIRN_OUT_OF_MEMORY, site, size, 0);
}

// By way of an integer, as a view may start outside its buffer, and an empty buffer may be null.
static inline unsigned char *view(unsigned char *buffer, int64_t at, unsigned element_size) {
  return (unsigned char *)((uintptr_t)buffer + (uintptr_t)at * element_size);
}

static inline bool same(const void *a, const void *b) { return a == b; }

static inline float f32_of(uint32_t bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

static inline double f64_of(uint64_t bits) {
  double value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

static inline uint32_t bits_of_f32(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

static inline uint64_t bits_of_f64(double value) {
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}
