// The conversions that other families use too.
#pragma once

#include "frontends/onnx/node.h"

/// A cast that turns what is too large for a float8 type into its largest value.
Value *cast_saturating(Builder *b, Value *x, Element to);
