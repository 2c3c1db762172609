// What the files of the dimension algebra share.
#pragma once

#include "ir/dim.h"

/// The atom as it is, with no simplification.
const Dim *dim_raw(AtomKind kind, const Dim *left, const Dim *right);

/// A total order that does not depend on addresses.
int compare_dims(const Dim *a, const Dim *b);

/// a = quotient * b + remainder, where the quotient takes every term that it can.
typedef struct Division {
  const Dim *quotient, *remainder;
} Division;
Division divide_terms(const Dim *a, const Dim *b);
