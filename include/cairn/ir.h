// Building, reading and rewriting Cairn's IR. docs/ir.md says what it means, and docs/embedding.md
// shows these functions at work.
//
// Ownership, errors and threads are as in compiler.h: all handles belong to their context, and last
// as long as it does. Every function takes NULL for a handle, and then gives NULL, 0 or "". So does
// one that asks for an item past the end of a list. What you build is verified before a pass sees
// it.
#ifndef CAIRN_IR_H
#define CAIRN_IR_H

#include "cairn/abi.h"
#include "cairn/compiler.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct cairn_op cairn_op;
typedef struct cairn_region cairn_region; // one block of ops, with arguments
typedef struct cairn_ssa cairn_ssa;       // a value: an op's result or a region's argument
typedef struct cairn_type cairn_type;     // equal pointers mean equal types
typedef struct cairn_dim cairn_dim;       // an integer expression; likewise
typedef struct cairn_builder cairn_builder;

// --- Modules

/// An empty one. Options are as for a module that is loaded, but for those about ONNX's shapes.
cairn_module *cairn_module_create(const cairn_options *options);
/// The op `module`, whose region holds the functions.
cairn_op *cairn_module_op(cairn_module *module);
/// The function that is marked {entry}.
cairn_op *cairn_module_entry(cairn_module *module);
bool cairn_module_verify(cairn_module *module);

// --- Expressions

const cairn_dim *cairn_dim_constant(cairn_context *context, int64_t value);
/// In a view, the position along the result's k-th axis.
const cairn_dim *cairn_dim_axis(cairn_context *context, int k);
/// `function` is "+", "-", "*", "floordiv", "mod", "min" or "max".
const cairn_dim *cairn_dim_apply(const char *function, const cairn_dim *a, const cairn_dim *b);
bool cairn_dim_is_constant(const cairn_dim *dim, int64_t *value);
const char *cairn_dim_text(const cairn_dim *dim);

// --- Types

typedef enum cairn_type_kind {
  CAIRN_TYPE_OTHER,
  CAIRN_TYPE_SYMBOL, // `index`
  CAIRN_TYPE_SCALAR,
  CAIRN_TYPE_TENSOR,
  CAIRN_TYPE_BUFFER,
} cairn_type_kind;

const cairn_type *cairn_scalar_type(cairn_context *context, cairn_dtype dtype);
const cairn_type *cairn_tensor_type(cairn_context *context, cairn_dtype dtype, int rank,
                                    const cairn_dim *const *sizes);
/// A dense one.
const cairn_type *cairn_buffer_type(cairn_context *context, cairn_dtype dtype, int rank,
                                    const cairn_dim *const *sizes);
cairn_type_kind cairn_type_kind_of(const cairn_type *type);
int32_t cairn_type_dtype(const cairn_type *type);
int cairn_type_rank(const cairn_type *type);
const cairn_dim *cairn_type_size(const cairn_type *type, int axis);
const char *cairn_type_text(const cairn_type *type);

// --- Values

const cairn_type *cairn_ssa_type(const cairn_ssa *value);
/// NULL for an argument.
cairn_op *cairn_ssa_op(const cairn_ssa *value);
cairn_op *cairn_ssa_user(const cairn_ssa *value, int k);
/// A symbol as an expression.
const cairn_dim *cairn_ssa_dim(cairn_ssa *symbol);
/// The elements of a `graph.constant`, row-major and perhaps unaligned. NULL for any other value.
const void *cairn_ssa_data(const cairn_ssa *value, size_t *size);
const char *cairn_ssa_name(const cairn_ssa *value);
void cairn_ssa_set_name(cairn_ssa *value, const char *name);
/// Makes all that take `from` as an operand take `to`.
void cairn_ssa_replace(cairn_ssa *from, cairn_ssa *to);

// --- Ops and regions

cairn_context *cairn_op_context(const cairn_op *op);
/// Such as "graph.matmul".
const char *cairn_op_name(const cairn_op *op);
/// A function's name, or a call's callee.
const char *cairn_op_symbol(const cairn_op *op);
/// Where it came from, such as "Conv node 'stem'" or "model.cairn:3:7".
const char *cairn_op_place(const cairn_op *op);
/// It and all inside it, as text.
const char *cairn_op_text(const cairn_op *op);
cairn_ssa *cairn_op_operand(const cairn_op *op, int k);
const cairn_dim *cairn_op_dim(const cairn_op *op, int k);
cairn_ssa *cairn_op_result(const cairn_op *op, int k);
cairn_region *cairn_op_region(const cairn_op *op, int k);
cairn_op *cairn_op_parent(const cairn_op *op);
cairn_op *cairn_op_next(const cairn_op *op);
cairn_op *cairn_region_first(const cairn_region *region);
cairn_op *cairn_region_last(const cairn_region *region);
cairn_ssa *cairn_region_arg(const cairn_region *region, int k);

/// Visits the ops that are inside `root` now, outer ones first. It may rewrite them.
void cairn_op_walk(cairn_op *root, void (*visit)(cairn_op *op, void *user), void *user);

void cairn_op_set_symbol(cairn_op *op, const char *symbol);
void cairn_op_set_operand(cairn_op *op, int k, cairn_ssa *value);
cairn_ssa *cairn_op_add_result(cairn_op *op, const cairn_type *type);
/// Its results must have no users.
void cairn_op_erase(cairn_op *op);
/// A size, which is never negative, or a loop's variable. Symbols go before other arguments.
const cairn_dim *cairn_region_add_symbol(cairn_region *region, const char *name);
cairn_ssa *cairn_region_add_arg(cairn_region *region, const cairn_type *type, const char *name);

// --- Attributes

typedef enum cairn_attr_kind {
  CAIRN_ATTR_ABSENT,
  CAIRN_ATTR_FLAG,
  CAIRN_ATTR_INTEGER, // one of `integers`
  CAIRN_ATTR_REAL,
  CAIRN_ATTR_TEXT,
  CAIRN_ATTR_INTEGERS, // `count` of them
  CAIRN_ATTR_REALS,
  CAIRN_ATTR_TEXTS,
  CAIRN_ATTR_BYTES,
} cairn_attr_kind;

typedef struct cairn_attr {
  cairn_attr_kind kind;
  size_t count;
  const int64_t *integers;
  const double *reals;
  const char *const *texts;
  const void *bytes;
} cairn_attr;

/// It holds until the op's attributes change.
cairn_attr cairn_op_attr(const cairn_op *op, const char *name);
/// The name of the k-th, in alphabetical order; NULL past the last.
const char *cairn_op_attr_name(const cairn_op *op, int k);
/// Copies it. CAIRN_ATTR_ABSENT removes it.
void cairn_op_set_attr(cairn_op *op, const char *name, cairn_attr attr);

// --- Building

cairn_builder *cairn_builder_at_end(cairn_region *region);
cairn_builder *cairn_builder_before(cairn_op *op);
/// The place in your own source that messages give for the ops that follow.
void cairn_builder_locate(cairn_builder *builder, const char *file, int line, int column);

/// Any op, as it is, with no results yet.
cairn_op *cairn_build(cairn_builder *builder, const char *name, int operand_count,
                      cairn_ssa *const *operands, int dim_count, const cairn_dim *const *dims);
/// A copy of an op and all inside it. The op may be in another module of the context.
cairn_op *cairn_build_copy(cairn_builder *builder, const cairn_op *op);

// These work out the type, fold what is known, and check sizes: at once, or else when the model
// runs.

/// One value all over.
cairn_ssa *cairn_build_constant(cairn_builder *builder, const cairn_type *type, double value);
/// A tensor of fixed sizes. The elements are copied.
cairn_ssa *cairn_build_data(cairn_builder *builder, const cairn_type *type, const void *elements);
/// "add", "exp", "select" and so on, on scalars or on tensors, which broadcast as in NumPy.
cairn_ssa *cairn_build_arithmetic(cairn_builder *builder, const char *name, int count,
                                  cairn_ssa *const *operands);
cairn_ssa *cairn_build_cast(cairn_builder *builder, cairn_ssa *x, cairn_dtype to);
cairn_ssa *cairn_build_reshape(cairn_builder *builder, cairn_ssa *x, int rank,
                               const cairn_dim *const *sizes);
/// Axis k of the result is axis `order[k]` of x.
cairn_ssa *cairn_build_transpose(cairn_builder *builder, cairn_ssa *x, const int *order);
/// A tensor of these sizes whose elements are those of x: a slice, a pad, a window or the like.
/// `positions` has an expression in `cairn_dim_axis` for each axis of x. Outside x an element is
/// `*fill`. With a NULL `fill`, the positions are checked to lie inside.
cairn_ssa *cairn_build_view(cairn_builder *builder, cairn_ssa *x, int rank,
                            const cairn_dim *const *sizes, const cairn_dim *const *positions,
                            const double *fill);
cairn_ssa *cairn_build_concat(cairn_builder *builder, int count, cairn_ssa *const *tensors,
                              int axis);
/// `combine` is "add", "mul", "min", "max", "and" or "or". The axis keeps the size 1.
cairn_ssa *cairn_build_reduce(cairn_builder *builder, const char *combine, cairn_ssa *x, int axis);
/// [batch..., m, k] x [batch..., k, n]
cairn_ssa *cairn_build_matmul(cairn_builder *builder, cairn_ssa *x, cairn_ssa *y);
/// Channels come last: [n, space..., c] and [window..., c / groups, f] give [n, space..., f]. There
/// is a stride and a dilation for each spatial axis, or NULL for all 1. `pads` has the zeros before
/// each axis and then those after each, or is NULL for none.
cairn_ssa *cairn_build_conv(cairn_builder *builder, cairn_ssa *x, cairn_ssa *weights,
                            const int64_t *strides, const int64_t *dilations,
                            const cairn_dim *const *pads, int64_t groups);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
