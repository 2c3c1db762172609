// Sizes that are known earlier than the buffers that have them.
#pragma once

#include "ir/op.h"

/// The bytes of a dense buffer. Negative, perhaps, if it is ill-shaped.
const Dim *buffer_bytes(const Value *buffer);

/// The algebra's coefficients wrap. This is a limit that none of those of `size` can pass, even
/// with the bounds of `symbol`, which may be NULL, in its place.
double coefficient_limit(const Dim *size, const Value *symbol);
#define LARGEST_COEFFICIENT 0x1p62

/// As `dim_upper_bound`, but never wrapped, and a constant where only the interval has an end.
const Dim *bound_over(const Dim *size, Value *symbol);

/// The worker count, as one symbol that is defined before all else in `function`.
const Dim *shared_worker_count(Op *function);

/// Moves to the start of the entry function the names that need only its arguments, and lists them.
Ops lead_with_names(Op *entry);
bool is_leading_name(const Op *op);

/// `size` with what the other `dim` ops name written out, as far as it stays short, and in terms of
/// `shared_worker_count`.
const Dim *spell_out(const Dim *size, Op *function);

/// Whether a symbol is known before `scope` starts. For a function, those are its arguments, the
/// worker count and the entry's leading names.
bool is_known_before(const Value *symbol, const Op *scope);
bool is_size_known_before(const Dim *size, const Op *scope);

/// An expression that is at least `size`, in symbols known before `scope`; NULL if there is none.
const Dim *bound_before(const Dim *size, Op *scope);
