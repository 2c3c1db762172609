// Builders for arithmetic on scalars, vectors and tensors. They check types and fold: constants,
// small tensors, and integer tensors whose elements are known as dims.
#pragma once

#include "dialect/ops.h"

/// `value` all over a scalar, vector or tensor type.
Value *constant(Builder *b, const Type *type, Scalar value);
Value *constant_real(Builder *b, const Type *type, double value);
Value *constant_int(Builder *b, const Type *type, int64_t value);
Value *constant_bool(Builder *b, bool value);

/// Whether every element of `v` is one known value.
bool known_uniform(const Value *v, Scalar *value);
bool is_uniformly(const Value *v, double value);

Value *unary(Builder *b, OpKind kind, Value *x);
Value *binary(Builder *b, OpKind kind, Value *x, Value *y);
/// With a constant of the type of x on the right, or on the left.
Value *binary_real(Builder *b, OpKind kind, Value *x, double y);
Value *binary_int(Builder *b, OpKind kind, Value *x, int64_t y);
Value *real_binary(Builder *b, OpKind kind, double x, Value *y);
Value *multiply_add(Builder *b, Value *x, Value *y, Value *addend);
Value *choose(Builder *b, Value *condition, Value *chosen, Value *other);
Value *cast(Builder *b, Value *x, Element to);
Value *bitcast(Builder *b, Value *x, Element to);

/// Any of the above. `to` matters for casts only.
Value *elementwise(Builder *b, OpKind kind, Values operands, Element to);
/// What `op` does, attributes included, on other operands: of another shape, or scalars.
Value *elementwise_like(Builder *b, const Op *op, Values operands);

/// NULL if the op takes elements of this type, or else what it takes, such as "floats".
const char *elementwise_wants(OpKind kind, Element element);

/// The one definition of what each op computes. `from` is the type of the last operand.
Scalar fold_scalar(OpKind kind, Element from, Element to, const Scalar *operands);

/// The {combine} attribute of reductions. OP_KIND_COUNT if it names no combining op.
OpKind get_combiner(const Op *op);
void set_combiner(Op *op, OpKind kind);
Scalar identity_of(OpKind combiner, Element element);
