// Interval arithmetic that saturates: a result that does not fit has no end on that side.
#pragma once

#include "ir/dim.h"

Interval interval_add(Interval a, Interval b);
Interval interval_mul(Interval a, Interval b);
/// The values that an atom of this kind can take, given those of its operands.
Interval interval_apply(AtomKind kind, Interval left, Interval right);
