// The memory plan as an artifact stores it, and its reader. It needs only libc.
//
// The bytes hold no pointer, need no alignment, and read the same on every machine. In order, as
// little-endian 32-bit words:
//
//   header     "CPLN", version, the counts of symbols, steps, buffers and allocating nodes, and
//              the step that gives the arena's size
//   symbols    a name each: the entry function's symbols, in the order of its arguments
//   steps      operation, left, right: a straight-line program, see `PlanOperation`
//   buffers    name, first moment, last moment, step of the size, step of the offset
//   nodes      a name each: those that need the allocator
//   names      NUL-terminated strings to the end. A name above is a byte offset into them
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PLAN_MAGIC 0x4e4c5043u

enum {
  PLAN_VERSION = 1,
  PLAN_HEADER_WORDS = 7,
  PLAN_STEP_WORDS = 3,
  PLAN_BUFFER_WORDS = 5,
};

/// From PLAN_ADD on, left and right are earlier steps.
typedef enum PlanOperation {
  PLAN_CONSTANT, // left and right are its low and high halves
  PLAN_SYMBOL,   // left is the symbol's position
  PLAN_WORKERS,
  PLAN_ADD,
  PLAN_MUL,
  PLAN_FLOORDIV, // 0 unless the divisor is positive
  PLAN_MOD,      // likewise
  PLAN_MIN,
  PLAN_MAX,
  PLAN_BROADCAST, // right if left is 1, else left
  PLAN_OPERATION_COUNT
} PlanOperation;

/// A checked view of the bytes, which must outlive it.
typedef struct Plan {
  int symbol_count, step_count, buffer_count, node_count;
  uint32_t arena_step;
  const unsigned char *symbols, *steps, *buffers, *nodes;
  const char *names;
} Plan;

/// False if the bytes are not a whole, consistent plan of this version. Any bytes are safe to try.
bool plan_open(Plan *plan, const void *bytes, size_t size);

const char *plan_symbol_name(const Plan *plan, int position);
/// One of the `node_count` nodes that need the allocator, such as "NonZero node 'a'".
const char *plan_allocating_node(const Plan *plan, int position);

typedef struct PlanBuffer {
  const char *name; // text from the model; points into the plan's bytes
  int first, last;  // the moments at which it is alive, inclusive. They count up in program order
  int64_t offset, size;
} PlanBuffer;

typedef struct PlanTotals {
  int64_t arena_bytes;
  int64_t live_bytes; // the most bytes alive at once, with each size rounded up to 64
} PlanTotals;

typedef enum PlanStatus { PLAN_OK, PLAN_OVERFLOW, PLAN_NO_MEMORY } PlanStatus;

/// The plan at these values of its `symbol_count` symbols. `buffers` is NULL, or has room for
/// `buffer_count`; they come in the order in which they begin to live. Thread-safe.
PlanStatus plan_evaluate(const Plan *plan, const int64_t *symbols, int64_t workers,
                         PlanTotals *totals, PlanBuffer *buffers);

/// True if the arena's size depends on no symbol. It is then `first` bytes for one worker, and at
/// most `further` more for each of the others, up to `most_workers`.
bool plan_bound_arena(const Plan *plan, int64_t most_workers, int64_t *first, int64_t *further);
