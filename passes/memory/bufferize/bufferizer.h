// What the files of `bufferize` share.
#pragma once

#include "dialect/loop.h"

typedef struct Bufferizer {
  Context *ctx;
  Op *module, *function;
  bool shares;     // whether results may take their operands' memory
  Map kernels;     // functions by their text
  Map order;       // of each op that is still to be bufferized, counting from 1 in its region
  Map homes;       // Home by Value, for the tensors whose memory is decided by their user
  Value **outputs; // the entry's, once they exist
} Bufferizer;

/// The buffer type that holds a tensor, and the tensor type that a buffer holds.
const Type *buffer_for(const Type *tensor);
const Type *tensor_in(const Type *buffer);

// --- outline.c

/// Replaces a kernel or a procedure, whose inputs are buffers by now, by a call that fills
/// `destinations`.
void call_kernel(Bufferizer *z, Op *kernel, Values destinations);
void emit_copy(Bufferizer *z, Builder *b, Value *from, Value *to);

// --- placement.c

/// Decides which tensors are computed straight into an output or into part of a concatenation.
void find_homes(Bufferizer *z, Region *region);
/// A buffer for each tensor result of a kernel or procedure, emitted before it.
Values place_results(Bufferizer *z, Op *kernel);
/// The buffer of the entry's output, emitted here if it does not exist yet.
Value *output_buffer(Bufferizer *z, Builder *b, int position, const Type *tensor);

// --- control.c

void bufferize_if(Bufferizer *z, Op *branch);
void bufferize_loop(Bufferizer *z, Op *loop);

// --- bufferize.c

void bufferize_region(Bufferizer *z, Region *region);
