// What the files of `bufferize` share.
#pragma once

#include "dialect/loop.h"

typedef struct Bufferizer {
  Context *ctx;
  Op *module, *function;
  bool shares; // whether results may take their operands' memory
  Map kernels; // functions by their text
  Map order;   // of each op that is still to be bufferized, counting from 1 in its region
  Map homes;   // Home by Value, for the tensors whose memory is decided by their user
  Map writers; // by root buffer, the numbers of the traces of the kernels that filled it
  int trace_count;
  Map written_parts; // by buffer, the concatenating kernel that need not copy it
  Map growing;       // by tensor, the slot that it grows in
} Bufferizer;

/// Where a tensor that a region yields must end up.
typedef struct Destination {
  Value *place;      // a dense buffer or a slot; NULL if there is no such place
  const Dim *offset; // in elements; NULL stands for 0
  bool is_written;   // whether the tensor is computed there, and so needs no copy
  bool grows;        // the same, by being appended to in this slot; see growth.c
} Destination;

/// The buffer type that holds a tensor, and the tensor type that a buffer holds.
const Type *buffer_for(const Type *tensor);
const Type *tensor_in(const Type *buffer);

// --- outline.c

/// Replaces a kernel or a procedure, whose inputs are buffers by now, by a call that fills
/// `destinations`.
void call_kernel(Bufferizer *z, Op *kernel, Values destinations);

/// The same for a graph.call.
void fill_by_call(Bufferizer *z, Op *op, Values destinations);

// --- concat.c

/// `from` is a buffer, or a tensor inside a kernel, which is then computed into `to`.
void emit_copy(Bufferizer *z, Builder *b, Value *from, Value *to);
/// The graph.concat that is all a kernel gives, or NULL.
const Op *plain_concat(const Op *kernel);
/// Replaces such a kernel by copies.
void copy_parts(Bufferizer *z, Op *kernel, Value *whole);
Value *part_of(Builder *b, Value *whole, const Op *concat_op, int part);
bool can_write_part(const Bufferizer *z, const Op *kernel, const Value *part);
/// If the kernel extends an input, gives that input a pitch and returns its axis. Otherwise -1.
int make_cache(Bufferizer *z, const Op *kernel, int output);
/// Replaces the `graph.in_place` of a procedure that will fill these places.
void answer_in_place(Bufferizer *z, Op *procedure, Values places);
const Type *pitched_type(const Type *type, int axis, const Dim *pitch);

// --- placement.c

/// Decides which tensors are computed straight into an output, a destination or part of a
/// concatenation.
void find_homes(Bufferizer *z, Region *region, Destination *destinations);
/// A tensor's home, or else a new buffer. It may be asked for before the tensor's op is reached.
Value *home_buffer(Bufferizer *z, Builder *b, Value *tensor);
/// Whether an op after the kernel, in its region, uses the buffer.
bool is_needed_after(const Bufferizer *z, const Value *buffer, const Op *kernel);
/// A buffer for each tensor result of a kernel or procedure, emitted before it.
Values place_results(Bufferizer *z, Op *kernel);
/// The buffer of one of the entry's outputs. The axis of its pitch is -1 if it is dense.
Value *output_buffer(Builder *b, int position, const Type *tensor, int pitch_axis);

// --- control.c

/// The destination as a buffer for this shape. It keeps its contents.
Value *open_destination(Builder *b, const Destination *destination, const Type *type);
void bufferize_if(Bufferizer *z, Op *branch);
void bufferize_loop(Bufferizer *z, Op *loop);

// --- growth.c

/// Whether each value that the loop carries at this position starts with the one before.
bool only_appends(const Op *loop, int k);
/// Puts the chain that leads to `tensor`, as far as the region's own ops make it, in the slot.
void grow_in(Bufferizer *z, const Region *region, Value *tensor, Value *slot);
/// Makes the ops from the builder on use this block of a slot in place of the earlier ones.
void follow_block(Builder *b, Value *block);

// --- bufferize.c

/// `destinations` has one entry for each operand of the region's yield. It is NULL for the entry's
/// body.
void bufferize_region(Bufferizer *z, Region *region, Destination *destinations);
