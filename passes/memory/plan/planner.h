// The parts of `plan-memory`, in the order in which it uses them.
#pragma once

#include "dialect/loop.h"
#include "passes/memory/plan/pack.h"

enum { BUFFER_ALIGNMENT = 64 };

/// One `buffer.alloc` of the entry function.
typedef struct Buffer {
  Op *alloc;
  /// It lives from the start of one op to the end of another, at these moments. NULL if unused.
  Op *first_op, *last_op;
  int first, last;
  const Dim *bytes; // kept for it: never negative, and known when its slab begins
  const Dim *offset;
} Buffer;
typedef VEC(Buffer *) Buffers;

/// Buffers that share a block: the arena, or a slot that is sized once some symbol is known.
typedef struct Slab {
  Buffers buffers; // in the order of the text
  Order *supports; // for each buffer, those on which it rests
  Order order;     // lowest first
  Ops steps;       // the `dim` ops that compute offsets, after those that name sizes
  const Dim *bytes;
} Slab;
typedef VEC(Slab *) Slabs;

// liveness.c

typedef struct Liveness {
  Buffers buffers;
  Map spans; // by op
} Liveness;

Liveness find_liveness(Op *entry);
/// Symbols that are defined later in the text have later moments.
int moment_of_symbol(const Liveness *liveness, const Value *symbol);

// poison.c

/// Fills the buffer with bytes of 0xff just before its life and just after.
void poison_buffer(const Buffer *buffer);

// samples.c

/// Likely and unlikely values for some symbols.
typedef struct Samples {
  Values symbols;
  int count;
  double *values[MAX_SAMPLES]; // one per symbol
  double importance[MAX_SAMPLES];
  Map *named; // the values of each name that has been evaluated
} Samples;

/// The symbols that the sizes depend on. Names are not among them: they follow from the others.
Values free_symbols(Buffers buffers);
Samples choose_samples(const Op *module, Values symbols);
/// Every symbol at `value`, or as near as its bounds allow.
Samples uniform_sample(Context *ctx, Values symbols, double value);
double evaluate_at(const Dim *d, const Samples *samples, int sample);

// slabs.c

/// Gives each buffer its `bytes` and its slab. The first slab, perhaps empty, is the arena.
Slabs assign_slabs(Op *entry, const Liveness *liveness);

// layout.c

/// Packs the slab, and emits the steps that its offsets and its size need.
void lay_out_slab(Builder *b, Slab *slab);

// store.c

/// The plan in the format of runtime/plan.h.
const Blob *store_plan(const Op *entry, const Slab *arena, Texts allocating_nodes);
