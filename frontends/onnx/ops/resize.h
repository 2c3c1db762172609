// The interpolation kernel that Resize and GridSample share.
#pragma once

#include "frontends/onnx/node.h"

/// The weight of a sample at this distance, for cubic convolution with the coefficient `a`.
Value *cubic_weight(Builder *b, Value *distance, double a);
