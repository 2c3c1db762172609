// The cores of the norms, which fused operators use too.
#pragma once

#include "frontends/onnx/node.h"

typedef struct Normalized {
  Value *y, *mean, *inverse_deviation; // an RMS norm has no mean
} Normalized;

/// Over the axes from `axis` on. `centers` is false for an RMS norm. The bias may be NULL.
Normalized layer_norm(Builder *b, Value *x, int axis, bool centers, double epsilon, Value *scale,
                      Value *bias);
Value *log_softmax(Builder *b, Value *x, int axis);
