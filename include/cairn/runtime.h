// Loading and running compiled models. This library needs libc and threads, and never LLVM.
//
// A model and a pool may be shared by any number of threads. A runner serves one call at a time.
// Every `_destroy` function accepts NULL. See docs/runtime.md.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "cairn/abi.h"

#ifdef __cplusplus
extern "C" {
#endif

/// Why something failed, in words. A function that takes one also accepts NULL.
typedef struct cairn_reason {
  char text[1024];
} cairn_reason;

// --- Values

/// "float32", "int64" and so on, as NumPy and ml_dtypes spell them. NULL for an unknown number.
CAIRN_API const char *cairn_dtype_name(int32_t dtype);
/// Bytes per element, or 0 for an unknown number.
CAIRN_API size_t cairn_dtype_size(int32_t dtype);

/// Frees what a run allocated for an output, if anything, and zeroes the value. The runner and
/// the model may be gone by then.
CAIRN_API void cairn_value_release(cairn_value *value);

// --- What an artifact says about itself

/// A symbolic dimension of the inputs. Pitches, which are strides, are not among them.
typedef struct cairn_symbol_info {
  const char *name;
  int64_t low, high; // inclusive; `high` is INT64_MAX if there is no bound
} cairn_symbol_info;

typedef struct cairn_axis_info {
  const char *text; // "3", "batch", "past + seq", or "?" where the data decides
  int64_t size;     // -1 unless it is fixed
  int32_t symbol;   // which of the description's symbols it is, or -1
} cairn_axis_info;

/// Only a tensor has axes here.
typedef struct cairn_value_info {
  const char *name;
  int32_t kind, item_kind; // each a cairn_kind; the second is that of an optional's value
  int32_t dtype, rank;
  cairn_axis_info axes[CAIRN_MAX_RANK];
} cairn_value_info;

/// One step of the model, and the nodes that were fused into it.
typedef struct cairn_kernel_info {
  const char *name;
  int32_t node_count, source_count;
  const char *const *nodes;
  const int32_t *sources; // the kernels whose results it reads
} cairn_kernel_info;

/// A place at which a call can fail.
typedef struct cairn_site_info {
  const char *where;   // such as "Conv node 'stem'"; may be empty
  const char *message; // {} is a number, {t} an element type and {{ a brace; may be empty
} cairn_site_info;

/// What the compiler did not do for a kernel, and why.
typedef struct cairn_remark {
  int32_t kernel; // a position among the description's
  const char *text;
} cairn_remark;

/// An entry of the model's metadata.
typedef struct cairn_property {
  const char *key, *value;
} cairn_property;

/// Of an artifact for several CPUs, it describes the code that this machine would run.
typedef struct cairn_description {
  const char *compiler_version;
  const char *name;       // the prefix of its symbols
  const char *options;    // those that it was compiled with, as on a command line
  const char *model_hash; // BLAKE3 of the model's file, in hexadecimal; may be empty
  const char *triple, *cpu, *features;
  const char *cpus;         // all that it has code for, with commas between them
  const char *weights_file; // relative to the artifact's folder; empty if they are inside
  uint64_t weight_bytes;
  uint64_t weights_stamp; // tells its weights file from any other
  int32_t metadata_count, symbol_count, input_count, output_count, kernel_count, site_count;
  const cairn_property *metadata;
  const cairn_symbol_info *symbols;
  const cairn_value_info *inputs, *outputs;
  const cairn_kernel_info *kernels;
  const cairn_site_info *sites;
  const void *plan; // the stored memory plan
  size_t plan_size;
  int32_t string_count;       // 0 unless the model works with strings
  const char *const *strings; // those that it holds, by handle
  int32_t remark_count;
  const cairn_remark *remarks; // in the order of their kernels
} cairn_description;

/// Reads an artifact of any kind and for any target, without loading it. NULL on failure.
CAIRN_API cairn_description *cairn_description_read(const char *path, cairn_reason *why);
/// The same from NAME_description, for a model that is linked in. The bytes are copied.
CAIRN_API cairn_description *cairn_description_parse(const void *bytes, size_t size,
                                                     cairn_reason *why);
CAIRN_API void cairn_description_destroy(cairn_description *description);

/// Puts a failed call's error record into words.
CAIRN_API void cairn_error_text(const cairn_description *description, const cairn_error *error,
                                cairn_reason *why);

// --- The memory plan

typedef struct cairn_buffer_info {
  const char *name;
  int32_t first, last;  // the moments at which it is alive, inclusive, counted in program order
  int64_t offset, size; // in bytes
} cairn_buffer_info;

typedef struct cairn_memory_plan {
  uint64_t weight_bytes;
  uint64_t arena_bytes; // all that a call needs beside weights, inputs, outputs and the nodes below
  uint64_t live_bytes;  // the most of those bytes alive at once: the arena's lower bound
  int32_t buffer_count, allocating_node_count;
  const cairn_buffer_info *buffers;
  const char *const *allocating_nodes; // the nodes that need the allocator
} cairn_memory_plan;

/// The plan at `sizes`, one for each of the description's symbols. It runs none of the model's
/// code, and its names are valid as long as the description is. NULL on failure.
CAIRN_API cairn_memory_plan *cairn_memory_plan_create(const cairn_description *description,
                                                      const int64_t *sizes, int32_t workers,
                                                      cairn_reason *why);
CAIRN_API void cairn_memory_plan_destroy(cairn_memory_plan *plan);

// --- Models

typedef struct cairn_model cairn_model;

/// Loads the shared library that is at `path` now, once its format version and the instructions
/// that it needs have been checked, and maps its weights file if it has one. This runs native code:
/// load only what you trust. NULL on failure.
CAIRN_API cairn_model *cairn_model_load(const char *path, cairn_reason *why);
/// Reads all of the model's weights file, which loading does not. CAIRN_BAD_WEIGHTS if it does not
/// match its checksum, and CAIRN_BAD_ARGUMENT if there is no file, or it is from before checksums.
CAIRN_API cairn_status cairn_model_check_weights(const cairn_model *model, cairn_reason *why);
/// Destroy its runners first.
CAIRN_API void cairn_model_destroy(cairn_model *model);
/// Valid as long as the model is.
CAIRN_API const cairn_description *cairn_model_description(const cairn_model *model);

// --- Threads

typedef struct cairn_pool cairn_pool;

/// The processors that this process may use, by its affinity mask and its cgroup's quota.
CAIRN_API int32_t cairn_default_workers(void);
/// `workers` counts the caller, and 0 means the default. NULL if the threads cannot be started.
CAIRN_API cairn_pool *cairn_pool_create(int32_t workers);
CAIRN_API void cairn_pool_destroy(cairn_pool *pool);
CAIRN_API int32_t cairn_pool_workers(const cairn_pool *pool);
/// A `cairn_parallel_for` whose first argument is a `cairn_pool`.
CAIRN_API void cairn_pool_run(void *pool, cairn_task *task, void *closure, int64_t count);

// --- Calls

/// One caller's state: an arena that is kept between calls, the last error, and a profile.
typedef struct cairn_runner cairn_runner;

/// The model and the pool must outlive it. With a NULL pool, calls use their own thread only.
/// NULL if there is no memory.
CAIRN_API cairn_runner *cairn_runner_create(const cairn_model *model, cairn_pool *pool);
CAIRN_API void cairn_runner_destroy(cairn_runner *runner);

/// Runs the model. Inputs and outputs are in the description's order; see `cairn_tensor`. Here
/// a string is a `const char *`, and an output that is not a tensor of numbers is always allocated.
/// Whatever the status, pass each output to `cairn_value_release` in the end. After a failure the
/// runner stays usable.
CAIRN_API cairn_status cairn_run(cairn_runner *runner, const cairn_value *inputs,
                                 int32_t input_count, cairn_value *outputs, int32_t output_count);
/// Why the last call failed, or "". Valid until the next call.
CAIRN_API const char *cairn_runner_error(const cairn_runner *runner);

/// The arena that a run on inputs of these shapes would need. Their `data` may be NULL.
CAIRN_API cairn_status cairn_arena_size(cairn_runner *runner, const cairn_value *inputs,
                                        int32_t input_count, uint64_t *bytes);
/// Frees the runner's own arena, and makes later calls use the caller's memory, of which any bytes
/// before a multiple of CAIRN_ALIGNMENT go unused. With NULL, they allocate their own again.
CAIRN_API void cairn_runner_set_arena(cairn_runner *runner, void *arena, uint64_t size);

/// Calls end with CAIRN_OUT_OF_MEMORY rather than have more than this many bytes allocated: the
/// runner's own arena, the outputs from the allocator, and what cannot be planned. 0 lifts the
/// limit.
CAIRN_API void cairn_runner_set_memory_limit(cairn_runner *runner, uint64_t bytes);

/// Calls end with CAIRN_CANCELLED while `*flag`, which any thread may set atomically, is not 0.
CAIRN_API void cairn_runner_set_cancel(cairn_runner *runner, const int32_t *flag);

/// Sets the context's `seed`, which starts at 0, for the calls that follow.
CAIRN_API void cairn_runner_set_seed(cairn_runner *runner, uint64_t seed);

/// Totals over all calls since profiling was started.
typedef struct cairn_kernel_profile {
  int64_t calls;
  double seconds, flops, bytes;
} cairn_kernel_profile;

/// Starts profiling from zero, or stops it.
CAIRN_API void cairn_runner_set_profiling(cairn_runner *runner, bool on);
/// In place of that, has `trace` told as each kernel ends. NULL stops it.
CAIRN_API void cairn_runner_set_trace(cairn_runner *runner, cairn_trace *trace, void *user);
/// One entry for each of the description's kernels. Valid as long as the runner is.
CAIRN_API const cairn_kernel_profile *cairn_runner_profile(const cairn_runner *runner);

#ifdef __cplusplus
}
#endif
