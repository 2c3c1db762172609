// Rounding f32 to integer codes and their unit, on scalars and tensors alike.
//
// By Cauchy-Schwarz, no partial sum of a row times a column exceeds the product of their Euclidean
// lengths. So with i16 rows of length 2¹⁵ and columns of length 2¹⁶, no i32 sum can overflow.
#pragma once

#include "dialect/arith.h"

/// Beyond this, the rounding alone could take up much of a row's length.
enum { DEEPEST_ROUNDED = 1 << 24 };

/// In f64, where no f32's square overflows or vanishes.
Value *square_of(Builder *b, Value *x);
/// The unit at which `depth` values with this sum of squares round to a row of i16, or to a column.
Value *unit_of_row(Builder *b, Value *squares, int64_t depth);
Value *unit_of_column(Builder *b, Value *squares, Value *largest, int64_t depth);
/// The least that a unit may be, as an f32 of the shape of `unit`, or else `unit`.
Value *usable_unit(Builder *b, Value *unit);
/// What turns values into units. An infinity stays one, even where the unit is infinite.
Value *scale_of_unit(Builder *b, Value *unit);

/// x * scale + zero, to the nearest integer within `range`. `zero` is an integer in f32, or NULL.
/// The range is ignored if it is empty. A NaN gives any code.
Value *round_to_codes(Builder *b, Value *x, Value *scale, Value *zero, Element to, Interval range);
