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

/// `size` with what each `dim` op names written out, and in terms of `shared_worker_count`.
const Dim *spell_out(const Dim *size, Op *function);

/// Whether a symbol is known before `scope` starts. For a function, those are its arguments and
/// the worker count.
bool is_known_before(const Value *symbol, const Op *scope);

/// An expression that is at least `size`, in symbols known before `scope`; NULL if there is none.
const Dim *bound_before(const Dim *size, Op *scope);
