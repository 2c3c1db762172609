// The cores of the norms, which fused operators use too.
#pragma once

#include "frontends/onnx/node.h"

typedef struct Normalized {
  Value *y, *mean, *inverse_deviation; // an RMS norm has no mean
} Normalized;

/// Over the axes from `axis` on. `centers` is false for an RMS norm. The bias may be NULL.
Normalized layer_norm(Builder *b, Value *x, int axis, bool centers, double epsilon, Value *scale,
                      Value *bias);
/// Of [n, c, space...], with the node's `epsilon`. The scale and the bias are aligned with x, and
/// have an entry for each channel or for each group.
Value *group_norm(Node *node, Value *x, const Dim *groups, Value *scale, Value *bias);
Value *log_softmax(Builder *b, Value *x, int axis);
/// Applies softmax or a relative along the node's `axis`. Before opset 13, the axes from there on
/// count as one.
Value *along_axis(Node *node, Value *x, int64_t opset, Value *(*function)(Builder *, Value *, int));
