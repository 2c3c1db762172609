// The interface of compiled code, the same for the JIT, shared libraries, object files and C.
//
// A model compiled under the name NAME defines NAME_run, NAME_arena_size and NAME_description. It
// keeps no state, so any number of threads may call it at once, each with a context of its own.
// Most programs use runtime.h, which fills the context in. See docs/abi.md.
#ifndef CAIRN_ABI_H
#define CAIRN_ABI_H

#include <stdint.h>

#if defined(__GNUC__) && !defined(_WIN32) && !defined(CAIRN_API)
#define CAIRN_API __attribute__((visibility("default")))
#elif !defined(CAIRN_API)
#define CAIRN_API
#endif

/// Of this interface and of a model's stored description.
#define CAIRN_FORMAT_VERSION 1

enum {
  CAIRN_MAX_RANK = 16,
  CAIRN_MAX_ERROR_VALUES = 16,
  CAIRN_ALIGNMENT = 64, // of the arena and of the allocator's blocks
};

/// Numbered as in ONNX. Bools and the types of under 8 bits take a byte each, the signed ones
/// sign-extended. A string is a 64-bit handle.
typedef enum cairn_dtype {
  CAIRN_F32 = 1,
  CAIRN_U8 = 2,
  CAIRN_I8 = 3,
  CAIRN_U16 = 4,
  CAIRN_I16 = 5,
  CAIRN_I32 = 6,
  CAIRN_I64 = 7,
  CAIRN_STRING = 8,
  CAIRN_BOOL = 9,
  CAIRN_F16 = 10,
  CAIRN_F64 = 11,
  CAIRN_U32 = 12,
  CAIRN_U64 = 13,
  CAIRN_BF16 = 16,
  CAIRN_F8E4M3FN = 17,
  CAIRN_F8E4M3FNUZ = 18,
  CAIRN_F8E5M2 = 19,
  CAIRN_F8E5M2FNUZ = 20,
  CAIRN_U4 = 21,
  CAIRN_I4 = 22,
  CAIRN_F4E2M1 = 23,
  CAIRN_F8E8M0 = 24,
  CAIRN_U2 = 25,
  CAIRN_I2 = 26,
  CAIRN_F6E2M3 = 27,
  CAIRN_F6E3M2 = 28,
} cairn_dtype;

/// An input needs `dtype`, `rank`, `shape` and `data`, aligned as one element is.
///
/// For an output, give `data` and `capacity`, or zero the tensor to get memory from the allocator.
/// The call sets `dtype`, `rank` and `shape`.
typedef struct cairn_tensor {
  int32_t dtype; // a cairn_dtype
  int32_t rank;
  /// Whether `strides` is given. They must be those of a row-major array, except that a key-value
  /// cache may have spare capacity.
  int32_t strided;
  /// Set by a call that took `data` from the allocator, even if it then failed. The caller
  /// releases the block, or passes it to another call, which reuses or replaces it.
  int32_t allocated;
  uint64_t capacity; // of an output's `data`, in bytes
  int64_t shape[CAIRN_MAX_RANK];
  int64_t strides[CAIRN_MAX_RANK]; // in elements
  void *data;
} cairn_tensor;

typedef enum cairn_kind { CAIRN_TENSOR, CAIRN_SEQUENCE, CAIRN_OPTIONAL } cairn_kind;

typedef struct cairn_value {
  int32_t kind;  // a cairn_kind
  int32_t count; // of `items`: a sequence's length, or 0 or 1 for an optional
  cairn_tensor tensor;
  struct cairn_value *items;
} cairn_value;

/// Compiled code takes and gives a sequence as two tensors: its items' elements end to end, and an
/// int64 table with a row of these columns for each item. `cairn_run` does the packing.
enum {
  CAIRN_TABLE_OFFSET, // of the item's first element
  CAIRN_TABLE_RANK,
  CAIRN_TABLE_SIZES,
  CAIRN_TABLE_WIDTH = CAIRN_TABLE_SIZES + CAIRN_MAX_RANK
};

typedef enum cairn_status {
  CAIRN_OK = 0,
  CAIRN_BAD_CONTEXT = 1,      // its `size` is too small. Nothing is recorded in it
  CAIRN_BAD_ARGUMENT = 2,     // the inputs or outputs do not match the model's signature
  CAIRN_CHECK_FAILED = 3,     // a node refused its operands, as for an index out of range
  CAIRN_SIZE_OVERFLOW = 4,    //
  CAIRN_OUT_OF_MEMORY = 5,    // values: the bytes needed
  CAIRN_ARENA_TOO_SMALL = 6,  // values: the bytes needed, and those given
  CAIRN_OUTPUT_TOO_SMALL = 7, // likewise. The output's shape has been set
  CAIRN_CANCELLED = 8,        //
  CAIRN_UNSUPPORTED_CPU = 9,  // this processor lacks instructions that the model needs
  CAIRN_BAD_WEIGHTS = 10,     // the context's `weights` are absent, cut short or another model's
} cairn_status;

/// The first failure of a call. `cairn_error_text` puts it into words.
typedef struct cairn_error {
  int32_t status; // a cairn_status
  int32_t site;   // which of the description's `sites` failed, or -1
  int64_t values[CAIRN_MAX_ERROR_VALUES];
} cairn_error;

/// Called only by the thread that called the model.
typedef struct cairn_allocator {
  /// A block aligned to CAIRN_ALIGNMENT, or NULL. The size is never 0.
  void *(*allocate)(void *user, uint64_t size);
  void (*release)(void *user, void *block, uint64_t size);
  void *user;
} cairn_allocator;

typedef void cairn_task(void *closure, int64_t index, int32_t worker);

/// Runs `task` once for each index in [0, count), and returns when all have ended. Tasks that run
/// at the same time get different values of `worker`, each less than the context's `workers`.
typedef void cairn_parallel_for(void *pool, cairn_task *task, void *closure, int64_t count);

/// Says that the description's `kernel` has just ended, and how much work it did.
typedef void cairn_trace(void *user, int32_t kernel, int64_t flops, int64_t bytes);

/// What compiled code may ask about strings, which it knows by handle. Equal strings have equal
/// handles, and the description's `strings` have the first. Below, s and t are handles.
typedef enum cairn_helper {
  CAIRN_JOIN,      // (s, t): one after the other
  CAIRN_LOWER,     // (s): in lower case
  CAIRN_UPPER,     // (s)
  CAIRN_MATCHES,   // (s, t): 1 if all of s matches the regular expression t, else 0
  CAIRN_SLICE,     // (s, begin, end): those bytes of s
  CAIRN_LENGTH,    // (s): in bytes
  CAIRN_BYTE,      // (s, position): that byte, or 0 outside s
  CAIRN_FIND,      // (s, t, from): where t next occurs in s, or else the length of s
  CAIRN_OF_NUMBER, // (bits, dtype): the text of an int64, a uint64, or a float as a float64
  CAIRN_IS_NUMBER, // (s): 1 or 0
  CAIRN_TO_NUMBER, // (s, dtype): the bits of a float64, int64 or uint64. It never fails
  /// (s, t, from): begin << 32 | end of the longest of the next matches of the regular expression
  /// t. With no match, both are the length of s.
  CAIRN_SEARCH,
} cairn_helper;

/// Models of numeric tensors need none.
typedef struct cairn_helpers {
  /// Takes a cairn_helper and its arguments, and fails with a negative result. Only the thread that
  /// called the model calls it.
  int64_t (*call)(void *user, int32_t helper, int64_t first, int64_t second, int64_t third);
  void *user;
} cairn_helpers;

/// All that one call uses. Zero it, set `size`, and fill in what you have.
typedef struct cairn_run_context {
  uint32_t size;   // sizeof(cairn_run_context)
  int32_t workers; // how many threads `parallel_for` has; 0 counts as 1
  cairn_error error;
  uint64_t arena_size;
  void *arena; // aligned to CAIRN_ALIGNMENT; its contents matter neither before nor after
  cairn_allocator allocator;
  cairn_parallel_for *parallel_for;
  void *pool;
  cairn_trace *trace;
  void *trace_user;
  /// Read atomically between kernels. Any value but 0 ends the call.
  const int32_t *cancel;
  const cairn_helpers *helpers;
  /// All of the model's weights file, if it has one: aligned to 8 bytes, and at best to 64.
  uint64_t weights_size;
  const void *weights;
  /// Random operators draw the same numbers for the same seed. A node that has a seed of its own
  /// takes only the low 32 bits, so let those count the calls.
  uint64_t seed;
} cairn_run_context;

/// NAME_run. Returns a cairn_status.
typedef int32_t cairn_run_function(cairn_run_context *context, const cairn_value *inputs,
                                   int32_t input_count, cairn_value *outputs, int32_t output_count);

/// NAME_arena_size: the arena that NAME_run needs for inputs of these shapes and the context's
/// `workers`. It checks the inputs as a run does, but never looks at their `data`.
typedef int32_t cairn_arena_size_function(cairn_run_context *context, const cairn_value *inputs,
                                          int32_t input_count, uint64_t *bytes);

#endif
