// Copying ops while replacing values and symbols.
#pragma once

#include "ir/builder.h"

/// Start one as `Mapping mapping = {.ctx = ctx}`. What it does not map stays as it is.
typedef struct Mapping {
  Context *ctx;
  Map values, symbols;
} Mapping;

/// For a symbol, this also maps its appearances in dims and types.
void map_value(Mapping *mapping, Value *from, Value *to);
void map_symbol(Mapping *mapping, Value *symbol, const Dim *to);
/// Maps arguments or results to what flows into them: symbols to `dims`, the rest to `values`.
void map_flow(Mapping *mapping, Values targets, Dims dims, Values values);

Value *mapped_value(const Mapping *mapping, Value *value);
Values mapped_values(const Mapping *mapping, Values values);
const Dim *mapped_dim(const Mapping *mapping, const Dim *dim);
Dims mapped_dims(const Mapping *mapping, Dims dims);
const Type *mapped_type(const Mapping *mapping, const Type *type);

/// Gives `copy` the name and the mapped bounds of `original`, and maps one to the other.
void adopt_value(Mapping *mapping, Value *original, Value *copy);
/// Copies an op with its results and region arguments, which it maps, but leaves its regions empty.
Op *clone_shell(Builder *b, const Op *op, Mapping *mapping);
Op *clone_op(Builder *b, const Op *op, Mapping *mapping);
/// Copies a region's ops, but for its terminator.
void clone_body(Builder *b, const Region *region, Mapping *mapping);

/// Applies the mapping to `op` and all inside it, in place. A symbol keeps its interval.
void remap_op(Op *op, const Mapping *mapping);

/// Moves the ops of `region` to where `op` is, and replaces `op` by what their terminator passes.
void replace_by_region(Op *op, Region *region);

/// What the regions of `op` use from outside it, in a stable order. The symbols include those in
/// the types of the values, and come oldest first.
typedef struct Captures {
  Values symbols, values;
} Captures;
Captures find_captures(const Op *op);

/// The operands of `op`, then the values that its regions capture.
Values inputs_of(const Op *op);

/// Gives `region` an argument for each capture, symbols first, and maps the captures to them. A
/// bound that mentions a symbol that is not captured is weakened to its interval.
void add_capture_args(Region *region, Captures captures, Mapping *mapping);
