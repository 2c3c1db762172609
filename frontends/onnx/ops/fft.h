// The fast Fourier transform, as a procedure.
#pragma once

#include "frontends/onnx/compose.h"

/// Transforms each row of [rows, length, 2], in f64, and gives its first `kept` frequencies in the
/// type of x. The length is positive.
Value *fourier_transform(Builder *b, Value *x, const Dim *kept);
