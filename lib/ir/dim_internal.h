// What the files of the dimension algebra share.
#pragma once

#include "ir/dim.h"

/// The atom as it is, with no simplification.
const Dim *dim_raw(AtomKind kind, const Dim *left, const Dim *right);

/// All but the constant.
const Dim *dim_varying_part(const Dim *d);

/// Sums and products of a few such numbers do not overflow.
static inline bool is_modest(int64_t value) { return value > INT32_MIN && value < INT32_MAX; }

/// The lower end of the interval, or a higher one that has been assumed.
int64_t dim_least(const Dim *d);

/// A total order that does not depend on addresses.
int compare_dims(const Dim *a, const Dim *b);

/// a = quotient * b + remainder, where the quotient takes every term that it can.
typedef struct Division {
  const Dim *quotient, *remainder;
} Division;
Division divide_terms(const Dim *a, const Dim *b);
