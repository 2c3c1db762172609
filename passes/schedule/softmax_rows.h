// The work on rows in an attention kernel, where it is a softmax:
//
//   e = exp(scores - top)         top follows from max(scores)
//   weights = e * factor          factor follows from sum(e), or divides
//
// Sinks and guards against empty rows are part of `top` and `factor`. Such rows can be taken in
// blocks, each under its own maximum, and be put right at the end.
#pragma once

#include "passes/analysis/domain.h"

typedef struct SoftmaxRows {
  Value *scores, *top, *factor; // each in the shape of the scores
  Op *largest, *total;          // the two reductions
  bool divides;
  bool clears_nan; // a row of NaN becomes one of zeros, as in PyTorch's exports
} SoftmaxRows;

/// False if the rows between the two matmuls are anything else.
bool read_softmax_rows(const Domain *scores, const Op *second, SoftmaxRows *rows);
