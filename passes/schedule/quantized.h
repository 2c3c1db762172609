// Weights that are (codes - zero) * scale, with a zero point and a scale for each block of a
// column.
#pragma once

#include "dialect/access.h"

/// The positions are in terms of the weights' axes, [depth, columns].
typedef struct Quantized {
  Access codes, scales;
  Access zeros; // the tensor is NULL if there is only `zero`
  int64_t zero; // with the offset
  int offset;   // added to signed codes and their zero points, so that none is negative
  int bits;
  const Blob *levels; // the 16 floats that the codes stand for, or NULL if for themselves
  int64_t depth, columns, block;
  Element scale_element, zero_element; // the narrowest that hold them exactly
} Quantized;

/// NULL if the matrix is such weights. Otherwise why not, or "" if it is not quantised at all.
const char *read_quantized(Value *weights, Quantized *q);

/// Whether a few cheap elementwise ops and movements make the tensor from stored data.
bool is_decoded(Value *tensor);
/// Whether the op is one of those elementwise ops.
bool is_decoding(const Op *op);
