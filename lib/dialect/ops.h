// Every op of every dialect. The tables in the .def files say what each one means.
#pragma once

#include "ir/builder.h"

typedef enum OpKind {
#define OP(id, ...) OP_##id,
#include "dialect/abi.def"
#include "dialect/buffer.def"
#include "dialect/core.def"
#include "dialect/graph.def"
#include "dialect/loop.def"
#undef OP
  OP_CUSTOM, // any of an embedder's
  OP_KIND_COUNT
} OpKind;

const OpInfo *op_info(OpKind kind);

/// Lets the parser find the ops by name.
void register_dialects(Context *ctx);

/// Insert an op as it is, with no check and no folding: with no results yet, or with one.
Op *emit(Builder *b, OpKind kind, Values operands, Dims dims);
Value *emit_value(Builder *b, OpKind kind, Values operands, Dims dims, const Type *type);

/// Roughly how many instructions the op takes per element, without what is inside it.
int scalar_cost(const Op *op);

// What is particular to the ops of each dialect.
bool verify_core_op(Op *op);
bool verify_graph_op(Op *op);
bool verify_buffer_op(Op *op);
bool verify_loop_op(Op *op);
bool verify_abi_op(Op *op);
