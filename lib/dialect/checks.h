// Checks that the dialects' verifiers share. Each fails with `invalid`.
#pragma once

#include "dialect/core.h"
#include "ir/clone.h"
#include "ir/print.h"
#include "ir/verify.h"

static inline const Type *operand_type(const Op *op, int k) { return operand(op, k)->type; }
static inline const Type *result_type(const Op *op, int k) { return result(op, k)->type; }

bool check_dim_count(const Op *op, int count);
/// `role` says which of the op's values has the type, such as "result".
bool check_kind(const Op *op, const char *role, const Type *type, TypeKind kind);
bool check_agrees(const Op *op, const char *role, const Type *type, const Type *wanted);
bool check_scalar(const Op *op, const char *role, const Type *type, Element element);
bool check_integer(const Op *op, const char *role, const Type *type);
bool check_dense(const Op *op, const char *role, const Type *type);

/// The result has a static shape, and {data} has its size.
bool check_data(const Op *op);
/// {combine} names an op that can combine such elements.
bool check_combiner(const Op *op, Element element);
/// Arithmetic of this kind is defined on such elements.
bool check_computes(const Op *op, OpKind kind, Element element);

/// The region's terminator, which must be of this kind; else NULL.
const Op *check_terminator(const Region *region, OpKind kind);
/// Checks that `dims` and then `values` can flow into `targets`, and adds the symbols to `mapping`.
/// `what` names the targets, such as "the results of the if".
bool check_flow(const Op *op, const char *what, Mapping *mapping, Values targets, Dims dims,
                Values values);
/// The op names a function that takes its dims and `operands`, and returns `results`.
bool check_call(const Op *op, Values operands, Values results);

/// `index`, or in a legal module the integer that stands for it.
bool is_symbol_type(const Op *op, const Type *type);
/// If the op has the attribute {precision}.
bool check_precision(const Op *op);
